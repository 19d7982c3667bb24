//! A link's life: its memory and its settings.

use core::ffi::c_void;
use core::time::Duration;

use hybrid_kem::{Address, ConfigError, KeySet, NodeId, Peer};

use crate::keys::Keys;
use crate::link::{KEY_SETS, Link, with_whole};
use crate::medium::{Frames, Medium};
use crate::memory;
use crate::policy::Rotation;
use crate::provider::Provider;
use crate::report::Detail;
use crate::sleep::Retention;
use crate::status::*;

/// Bytes enough for a link in a build without features, on any target.
pub const PQLINK_LINK_SIZE: usize = 6144;
/// Bytes enough for a link in any build.
pub const PQLINK_LINK_SIZE_MAX: usize = 18432;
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

/// A link's settings. A number left at zero takes its default, which is given here for Ethernet and
/// otherwise follows from `medium`.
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
    /// The shortest wait for a reply (500). Most other protocol times are multiples of it.
    pub retry_ms: u32,
    /// Ask for a sign of life after this much silence (25,000 if this node dialled), or UINT32_MAX for
    /// never. It is how a node that only listens learns that its peer has restarted.
    pub idle_probe_ms: u32,
    /// A key in use is replaced at this age, even if `rotation` would keep it longer (unset).
    pub soft_key_age_s: u32,
    /// A key ends the session at this age (4 hours). It is replaced by half of that.
    pub hard_key_age_s: u32,
    /// A session ends at this age (24 hours): at least the hard key age.
    pub session_age_s: u32,
    /// The largest datagram (1200): at least 64.
    pub mtu: u16,
    /// This node dials the peer. Set this, `accept` or both.
    pub dial: bool,
    /// The peer may dial this node.
    pub accept: bool,
    /// No write-back cache stands before the retained RAM. See `flush`.
    pub retained_uncached: bool,
    /// What the path can carry.
    pub medium: Medium,
    /// Cleans the data cache for these bytes of retained RAM, and returns when they are written. Where
    /// there may be a cache, the link sleeps only if this or `retained_uncached` is set.
    pub flush: Option<unsafe extern "C" fn(start: *const c_void, len: usize)>,
    /// PQLINK_RETAINED_POLICY_SIZE bytes of retained RAM, with any contents, in which the policy sleeps
    /// with the link. If NULL, a link that is made anew at each wake rotates by age alone.
    pub retained_policy: *mut u8,
}

impl Config {
    fn node(&self, id: u64, medium: hybrid_kem::Medium) -> hybrid_kem::Config {
        let seconds = |value: u32| Duration::from_secs(value.into());
        let millis = |value: u32| Duration::from_millis(value.into());
        let mut node = hybrid_kem::Config::new(id.into()).with_medium(medium);
        if self.hard_key_age_s > 0 {
            node = node.with_hard_key_age(seconds(self.hard_key_age_s));
        }
        if self.soft_key_age_s > 0 {
            node = node.with_key_age(seconds(self.soft_key_age_s), node.hard_key_age());
        }
        if self.session_age_s > 0 {
            node = node.with_session_age(seconds(self.session_age_s));
        }
        if self.mtu > 0 {
            node = node.with_mtu(self.mtu);
        }
        if self.retry_ms > 0 {
            node = node.with_retry_interval(millis(self.retry_ms));
        }
        match self.idle_probe_ms {
            0 => node,
            u32::MAX => node.with_idle_probe(Duration::MAX),
            silence => node.with_idle_probe(millis(silence)),
        }
    }

    fn peer(
        &self,
        own_id: u64,
        medium: hybrid_kem::Medium,
    ) -> Result<Peer<fa_kyber::Policy>, Status> {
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
        Ok(
            peer.with_policy(
                fa_kyber::Policy::new(self.rotation.config(medium)?).with_seed(own_id),
            ),
        )
    }

    #[inline(always)]
    pub(crate) fn apply(
        &self,
        link: &mut Link,
        id: u64,
        keys: impl IntoIterator<Item = KeySet<'static, Provider>>,
    ) -> Result<(), Detail> {
        let medium = self.medium.load()?;
        (link.inner).configure(self.node(id, medium), self.peer(id, medium)?, keys)?;
        (link.frames, link.retention) = (Frames::new(medium), Retention::of(self));
        Ok(())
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
    with_whole(link, |link| {
        let (config, mut loaded) = (given(config)?, [const { None }; KEY_SETS]);
        let places = loaded.get_mut(..key_sets).ok_or(ConfigError::Full)?;
        // SAFETY: the caller's promise.
        let keys = unsafe { memory::slice(keys, key_sets) }?;
        for (place, keys) in places.iter_mut().zip(keys) {
            // SAFETY: the caller's promise.
            *place = Some(unsafe { keys.load() }?);
        }
        config.apply(link, config.id, loaded.iter_mut().filter_map(Option::take))
    })
}

/// Erases the link's keys without a word to the peer, and frees its memory. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_wipe(link: *mut Link) {
    // SAFETY: the caller's promise.
    unsafe { memory::wipe(link) }
}
