//! `fa-kyber`: inside every link, and on its own for any other channel.

use core::ffi::c_void;
use core::time::Duration;

use fa_kyber::{Instant, Reason};
use hybrid_kem::Medium;

use crate::memory;
use crate::sleep::{PQLINK_RETAINED_POLICY_SIZE, PQLINK_SLEPT_UNKNOWN};
use crate::status::*;

/// Bytes enough for a policy, on any target.
pub const PQLINK_POLICY_SIZE: usize = 512;
const _: () = assert!(memory::needed::<Policy>() <= PQLINK_POLICY_SIZE);

/// A gigabit node: 2 rotations an hour when calm, and 5 under attack. On a metered or slow medium, its
/// keys last as much longer as the medium's do.
pub const PQLINK_PRESET_DEFAULT: u32 = 0;
/// A device on a battery: 12 rotations a day, and 24 under attack.
pub const PQLINK_PRESET_BATTERY_SENSOR: u32 = 1;
/// One of a gateway's many peers: a rotation an hour, and 4 under attack.
pub const PQLINK_PRESET_GATEWAY: u32 = 2;

/// No rotation is due.
pub const PQLINK_REASON_NONE: u32 = 0;
/// The key's age.
pub const PQLINK_REASON_AGE: u32 = 1;
/// The traffic under the key.
pub const PQLINK_REASON_VOLUME: u32 = 2;
/// Other traffic on the link.
pub const PQLINK_REASON_CONGESTION: u32 = 3;
/// Errors, replays, forgeries or a flood.
pub const PQLINK_REASON_ANOMALY: u32 = 4;
/// A call of pqlink_link_rekey.
pub const PQLINK_REASON_APPLICATION: u32 = 5;
/// The peer.
pub const PQLINK_REASON_PEER: u32 = 6;

/// The deadline when there is none.
pub const PQLINK_NEVER: u64 = u64::MAX;

/// Decides when a key should be rotated. A link has its own; this one is for other channels.
pub struct Policy(fa_kyber::Policy);

/// When to rotate keys. All zeros is the default preset.
#[repr(C)]
pub struct Rotation {
    /// A PQLINK_PRESET_ value.
    pub preset: u32,
    /// The age at which a key is always rotated, or 0 for the preset's. On a link, half the hard key
    /// age is the most.
    pub max_age_ms: u32,
    /// Rotate after exactly this many bytes, or 0 for a threshold that follows the traffic.
    pub fixed_volume: u64,
}

impl Rotation {
    pub(crate) fn config(&self, medium: Medium) -> Result<fa_kyber::Config, Status> {
        let mut config = match self.preset {
            PQLINK_PRESET_DEFAULT => default_on(medium),
            PQLINK_PRESET_BATTERY_SENSOR => fa_kyber::Config::BATTERY_SENSOR,
            PQLINK_PRESET_GATEWAY => fa_kyber::Config::GATEWAY,
            _ => return Err(PQLINK_ERR_ARGUMENT),
        };
        if self.max_age_ms > 0 {
            config = config.with_max_age(Duration::from_millis(self.max_age_ms.into()));
        }
        if self.fixed_volume > 0 {
            config = config.with_fixed_volume(self.fixed_volume);
        }
        Ok(config)
    }
}

/// Every link in C has a policy, so the one that nobody chose must not rekey more often than the
/// medium can afford.
fn default_on(medium: Medium) -> fa_kyber::Config {
    const DEFAULT: fa_kyber::Config = fa_kyber::Config::DEFAULT;
    let hard_age = hybrid_kem::Config::new(0.into())
        .with_medium(medium)
        .hard_key_age();
    let times =
        (hard_age.as_secs() as u32 / hybrid_kem::Config::HARD_KEY_AGE.as_secs() as u32).max(1);
    DEFAULT
        .with_max_age(DEFAULT.max_age().saturating_mul(times))
        .with_stressed_age(DEFAULT.stressed_age().saturating_mul(times))
}

/// What an interface counted since the previous report: differences, never running totals.
#[repr(C)]
pub struct Counts {
    /// All its bytes, in both directions.
    pub wire_bytes: u64,
    /// Frames with a bad checksum.
    pub crc_errors: u32,
    /// Frames of an illegal length.
    pub length_errors: u32,
    /// Records seen before. A link counts its own.
    pub replays: u32,
    /// Records that failed authentication. A link counts its own.
    pub bad_tags: u32,
    /// A counter was full, so that these mean "at least".
    pub saturated: bool,
}

impl From<&Counts> for fa_kyber::Counts {
    fn from(counts: &Counts) -> Self {
        Self::new()
            .with_wire_bytes(counts.wire_bytes)
            .with_crc_errors(counts.crc_errors.into())
            .with_length_errors(counts.length_errors.into())
            .with_replays(counts.replays.into())
            .with_bad_tags(counts.bad_tags.into())
            .with_saturated(counts.saturated)
    }
}

/// Makes a policy in `memory`. `seed`, such as an id, keeps nodes from rotating in lockstep.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_policy_init(
    policy: Option<&mut *mut Policy>,
    memory: *mut c_void,
    size: usize,
    rotation: Option<&Rotation>,
    seed: u64,
) -> Status {
    let build = || {
        Ok(Policy(
            fa_kyber::Policy::new(given(rotation)?.config(Medium::ETHERNET)?).with_seed(seed),
        ))
    };
    // SAFETY: the caller's promise.
    run(|| unsafe { memory::place(policy, memory, size, build) })
}

/// Reports that a new key is in use: the first, and every later one.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_policy_rotated(policy: Option<&mut Policy>, now: u64) -> Status {
    run(|| given(policy).map(|policy| policy.0.rotated(Instant::from_millis(now))))
}

/// Reports an interface's counters. Once begun, go on every second (default), minute (battery
/// sensor) or ten seconds (gateway).
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_policy_observe(
    policy: Option<&mut Policy>,
    now: u64,
    counts: Option<&Counts>,
) -> Status {
    run(|| {
        given(policy)?
            .0
            .observe(Instant::from_millis(now), given(counts)?.into());
        Ok(())
    })
}

/// Reports `bytes` that the key has protected, if any. Returns PQLINK_OK and a PQLINK_REASON_ value
/// if a rotation is due, which it stays until pqlink_policy_rotated; or else PQLINK_NONE.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_policy_poll(
    policy: Option<&mut Policy>,
    now: u64,
    bytes: u64,
    reason: Option<&mut u32>,
) -> Status {
    run(|| {
        let (policy, out, now) = (
            &mut given(policy)?.0,
            given(reason)?,
            Instant::from_millis(now),
        );
        policy.count_bytes(now, bytes);
        let reason = policy.poll(now);
        *out = match reason {
            None => PQLINK_REASON_NONE,
            Some(Reason::Age | Reason::Clock) => PQLINK_REASON_AGE,
            Some(Reason::Volume) => PQLINK_REASON_VOLUME,
            Some(Reason::Congestion) => PQLINK_REASON_CONGESTION,
            Some(_) => PQLINK_REASON_ANOMALY,
        };
        reason.map(drop).ok_or(PQLINK_NONE)
    })
}

/// When to poll if nothing else happens, or PQLINK_NEVER.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_policy_deadline(policy: Option<&Policy>) -> u64 {
    let deadline = policy.and_then(|policy| policy.0.next_deadline());
    deadline.map_or(PQLINK_NEVER, Instant::as_millis)
}

/// Writes the policy's state to PQLINK_RETAINED_POLICY_SIZE bytes of retained RAM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_policy_suspend(
    policy: Option<&mut Policy>,
    now: u64,
    memory: *mut u8,
) -> Status {
    // SAFETY: the caller's promise.
    let block = unsafe { memory.cast::<[u8; PQLINK_RETAINED_POLICY_SIZE]>().as_mut() };
    run(|| {
        given(policy)?
            .0
            .suspend(Instant::from_millis(now), given(block)?);
        Ok(())
    })
}

/// Goes on from what pqlink_policy_suspend wrote; `now` may have begun again. After
/// PQLINK_SLEPT_UNKNOWN a rotation is due. PQLINK_NONE if `memory` holds no state of these settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_policy_resume(
    policy: Option<&mut Policy>,
    now: u64,
    memory: *const u8,
    slept_ms: u64,
) -> Status {
    // SAFETY: the caller's promise.
    let block = unsafe { memory::array(memory) };
    let slept = (slept_ms != PQLINK_SLEPT_UNKNOWN).then(|| Duration::from_millis(slept_ms));
    run(|| {
        let resumed = given(policy)?
            .0
            .resume(Instant::from_millis(now), block?, slept);
        resumed.map_err(|_| PQLINK_NONE)
    })
}
