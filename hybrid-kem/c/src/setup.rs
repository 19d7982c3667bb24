//! A link's life: its memory, its settings and its sleep.

use core::ffi::c_void;
use core::time::Duration;

use hybrid_kem::{Address, ConfigError, Instant, NodeId, Peer, Retained};

use crate::keys::Keys;
use crate::link::{KEY_SETS, Link, with_link};
use crate::memory;
use crate::policy::Rotation;
use crate::status::*;

/// Bytes enough for a link in a build without features, on any target.
pub const PQLINK_LINK_SIZE: usize = 6144;
/// Bytes enough for a link in any build.
pub const PQLINK_LINK_SIZE_MAX: usize = 16384;
const _: () = assert!(
    memory::needed::<Link>()
        <= if cfg!(any(
            feature = "mlkem768",
            feature = "mlkem1024",
            feature = "aesgcm",
            feature = "pinned"
        )) {
            PQLINK_LINK_SIZE_MAX
        } else {
            PQLINK_LINK_SIZE
        }
);

/// The bytes of retained RAM that hold a sleeping link's session.
pub const PQLINK_RETAINED_SIZE: usize = 1024;
/// As a sleep's length: no clock can tell, so the session is erased and the link starts cold.
pub const PQLINK_SLEPT_UNKNOWN: u64 = u64::MAX;

/// A link's settings. A number left at zero takes its default.
#[repr(C)]
pub struct Config {
    /// This node's id: the 16 hex digits of `pqlink connect --id`.
    pub id: u64,
    /// The peer's id.
    pub peer_id: u64,
    /// Where to dial. An address is any number that you can send to, such as an IPv4 address above
    /// a port. The link only compares it and hands it back.
    pub peer_address: u64,
    /// When to rotate keys.
    pub rotation: Rotation,
    /// The first wait for a reply (500). Every other protocol time is a multiple of it.
    pub retry_ms: u32,
    /// Ask for a sign of life after this much silence (never). A node that only listens needs it.
    pub idle_probe_ms: u32,
    /// A key in use is replaced at this age (30 minutes), whatever `rotation` says.
    pub soft_key_age_s: u32,
    /// A key ends the session at this age (4 hours): at least twice the soft age.
    pub hard_key_age_s: u32,
    /// A session ends at this age (24 hours): at least the hard key age.
    pub session_age_s: u32,
    /// The largest datagram (1200): at least 64.
    pub mtu: u16,
    /// This node dials the peer. Set this, `accept` or both.
    pub dial: bool,
    /// The peer may dial this node.
    pub accept: bool,
}

impl Config {
    fn node(&self) -> hybrid_kem::Config {
        let seconds = |value: u32, default| match value {
            0 => default,
            _ => Duration::from_secs(value.into()),
        };
        let millis = |value: u32| Duration::from_millis(value.into());
        let mut node = hybrid_kem::Config::new(self.id.into())
            .with_key_age(
                seconds(self.soft_key_age_s, hybrid_kem::Config::SOFT_KEY_AGE),
                seconds(self.hard_key_age_s, hybrid_kem::Config::HARD_KEY_AGE),
            )
            .with_session_age(seconds(self.session_age_s, hybrid_kem::Config::SESSION_AGE));
        if self.mtu > 0 {
            node = node.with_mtu(self.mtu);
        }
        if self.retry_ms > 0 {
            node = node.with_retry_interval(millis(self.retry_ms));
        }
        if self.idle_probe_ms > 0 {
            node = node.with_idle_probe(millis(self.idle_probe_ms));
        }
        node
    }

    fn peer(&self) -> Result<Peer<fa_kyber::Policy>, Status> {
        let (id, address) = (
            NodeId::from(self.peer_id),
            Address::Other(self.peer_address),
        );
        let peer = match (self.dial, self.accept) {
            (true, true) => Peer::dial_and_accept(id, address),
            (true, false) => Peer::dial(id, address),
            (false, true) => Peer::accept(id),
            (false, false) => return Err(PQLINK_ERR_ARGUMENT),
        };
        Ok(peer.with_policy(fa_kyber::Policy::new(self.rotation.config()?).with_seed(self.id)))
    }
}

/// The bytes that a link needs in this build.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_size() -> usize {
    memory::needed::<Link>()
}

/// Makes a link in `memory`. It does nothing until it is configured.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_init(
    link: Option<&mut *mut Link>,
    memory: *mut c_void,
    size: usize,
) -> Status {
    // SAFETY: the caller's promise.
    run(|| unsafe {
        memory::place_with(link, memory, size, |place| {
            Link::build(place);
            Ok(())
        })
    })
}

/// Sets the ids, the timers, and one or two key sets; two let old and new keys overlap. Called
/// again, it keeps the session if its ids and key set are still there. An error changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_configure(
    link: Option<&mut Link>,
    config: Option<&Config>,
    keys: *const Keys,
    key_sets: usize,
) -> Status {
    with_link(link, |link| {
        let (config, mut loaded) = (given(config)?, [const { None }; KEY_SETS]);
        let places = loaded.get_mut(..key_sets).ok_or(ConfigError::Full)?;
        // SAFETY: the caller's promise.
        let keys = unsafe { memory::slice(keys, key_sets) }?;
        for (place, keys) in places.iter_mut().zip(keys) {
            // SAFETY: the caller's promise.
            *place = Some(unsafe { keys.load() }?);
        }
        let keys = loaded.iter_mut().filter_map(Option::take);
        Ok(link.configure(config.node(), config.peer()?, keys)?)
    })
}

unsafe fn retained<'a>(memory: *mut u8) -> Result<Retained<'a>, Status> {
    // SAFETY: the caller's promise.
    given(unsafe { memory.cast::<[u8; PQLINK_RETAINED_SIZE]>().as_mut() }).map(Retained::uncached)
}

/// Moves the session into PQLINK_RETAINED_SIZE bytes of retained RAM (never flash), and stops
/// dialling. Wait for `idle` in pqlink_link_state first. PQLINK_NONE if there was no session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_suspend(
    link: Option<&mut Link>,
    now: u64,
    memory: *mut u8,
) -> Status {
    with_link(link, |link| {
        // SAFETY: the caller's promise.
        let had_session =
            link.suspend(Instant::from_millis(now), &mut unsafe { retained(memory) }?);
        Ok(had_session.then_some(()).ok_or(PQLINK_NONE)?)
    })
}

/// After configuring, takes the session back and erases `memory`, which may hold anything.
/// `slept_ms` comes from a clock that ran throughout; `now` may have begun again. PQLINK_NONE means
/// that nothing was resumed: a link that has no session yet starts cold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_resume(
    link: Option<&mut Link>,
    now: u64,
    memory: *mut u8,
    slept_ms: u64,
) -> Status {
    with_link(link, |link| {
        // SAFETY: the caller's promise.
        let mut retained = unsafe { retained(memory) }?;
        if slept_ms == PQLINK_SLEPT_UNKNOWN {
            retained.erase();
        }
        Ok(link.resume(
            Instant::from_millis(now),
            &mut retained,
            Duration::from_millis(slept_ms),
        )?)
    })
}

/// Erases the link's keys without a word to the peer, and frees its memory. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_wipe(link: *mut Link) {
    // SAFETY: the caller's promise.
    unsafe { memory::wipe(link) }
}
