//! A link's sleep in retained RAM.

use core::ffi::c_void;
use core::time::Duration;

use hybrid_kem::{Instant, ResumeError, Retained};

use crate::link::{Link, with_whole};
use crate::report::Detail;
use crate::setup::Config;
use crate::status::*;

/// The bytes of retained RAM that hold a sleeping link's session.
pub const PQLINK_RETAINED_SIZE: usize = 1024;
/// The bytes of retained RAM that hold a sleeping policy.
pub const PQLINK_RETAINED_POLICY_SIZE: usize = 512;
/// As a sleep's length: no clock can tell, so the session is erased and the link starts cold.
pub const PQLINK_SLEPT_UNKNOWN: u64 = u64::MAX;

/// What the link's settings say about its retained RAM.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    policy: *mut u8,
    flush: Option<unsafe extern "C" fn(*const c_void, usize)>,
    uncached: bool,
}

impl Retention {
    /// cbindgen:ignore
    pub(crate) const UNSET: Self = Self {
        policy: core::ptr::null_mut(),
        flush: None,
        uncached: false,
    };

    pub(crate) fn of(config: &Config) -> Self {
        Self {
            policy: config.retained_policy,
            flush: config.flush,
            uncached: config.retained_uncached,
        }
    }

    /// Whether an erasure is sure to reach the RAM. If not, a reset could bring a snapshot back.
    fn is_sound(&self) -> bool {
        self.flush.is_some() || self.uncached || !may_be_cached()
    }

    unsafe fn lend<T>(
        self,
        memory: *mut u8,
        lend: impl FnOnce(&mut Retained<'_>) -> Result<T, Detail>,
    ) -> Result<T, Detail> {
        let callback = self.flush;
        let flush = move |bytes: &[u8]| {
            if let Some(flush) = callback {
                // SAFETY: the caller of `pqlink_link_configure` vouched for the callback.
                unsafe { flush(bytes.as_ptr().cast(), bytes.len()) }
            }
        };
        // SAFETY: the caller's promise.
        let (memory, policy) = unsafe {
            (
                memory.cast::<[u8; PQLINK_RETAINED_SIZE]>().as_mut(),
                self.policy
                    .cast::<[u8; PQLINK_RETAINED_POLICY_SIZE]>()
                    .as_mut(),
            )
        };
        let retained = Retained::with_flush(given(memory)?, &flush);
        lend(&mut match policy {
            Some(block) => retained.with_policy(block),
            None => retained,
        })
    }
}

/// One library serves the Cortex-M4 and the M7, so it asks the core whether a data cache is on.
#[cfg(cortex_m)]
fn may_be_cached() -> bool {
    // CCR.DC, which reads as zero on a core without a cache (Armv7-M manual, B3.2.8).
    const CCR: *const u32 = 0xe000_ed14_usize as _;
    const DATA_CACHE: u32 = 1 << 16;
    let (control, exception): (u32, u32);
    // SAFETY: any code may read these two registers.
    unsafe {
        core::arch::asm!("mrs {}, control", "mrs {}, ipsr", out(reg) control, out(reg) exception,
            options(nomem, nostack, preserves_flags));
    }
    let privileged = control & 1 == 0 || exception != 0;
    // SAFETY: every Cortex-M has this register, and privileged code may read it.
    Retained::MAY_BE_CACHED && (!privileged || unsafe { CCR.read_volatile() } & DATA_CACHE != 0)
}

#[cfg(not(cortex_m))]
fn may_be_cached() -> bool {
    Retained::MAY_BE_CACHED
}

/// Moves the session and any waiting messages into PQLINK_RETAINED_SIZE bytes of retained RAM (never
/// flash), and stops dialling. Wait for `idle` in pqlink_link_state first. PQLINK_NONE if there was no
/// session. An error changes nothing: PQLINK_ERR_SIZE means that the messages do not fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_suspend(
    link: Option<&mut Link>,
    now: u64,
    memory: *mut u8,
) -> Status {
    with_whole(link, |link| {
        let (now, retention) = (Instant::from_millis(now), link.retention);
        if !retention.is_sound() {
            return Err(PQLINK_ERR_CACHE.into());
        }
        let suspend = |retained: &mut Retained<'_>| match &mut link.layer {
            Some(layer) => layer.suspend(&mut link.inner, now, retained),
            None => Ok(link.inner.suspend(now, retained)),
        };
        // SAFETY: the caller's promise.
        let had_session = unsafe { retention.lend(memory, suspend) }?;
        Ok(had_session.then_some(()).ok_or(PQLINK_NONE)?)
    })
}

/// After configuring, and before sending a message, takes back what was suspended and erases
/// `memory`, which may hold anything. `slept_ms` comes from a clock that ran throughout; `now` may have
/// begun again. After PQLINK_NONE or PQLINK_ERR_CACHE, a link that has no session yet starts cold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_resume(
    link: Option<&mut Link>,
    now: u64,
    memory: *mut u8,
    slept_ms: u64,
) -> Status {
    with_whole(link, |link| {
        let (now, retention) = (Instant::from_millis(now), link.retention);
        let slept = (slept_ms != PQLINK_SLEPT_UNKNOWN).then(|| Duration::from_millis(slept_ms));
        let resume = |retained: &mut Retained<'_>| match (&mut link.layer, slept) {
            _ if !retention.is_sound() => {
                link.inner.resume_after_unknown_sleep(now, retained);
                Err(PQLINK_ERR_CACHE.into())
            }
            (Some(layer), _) => layer.resume(&mut link.inner, now, retained, slept),
            (None, Some(slept)) => Ok(link.inner.resume(now, retained, slept)?),
            (None, None) => {
                link.inner.resume_after_unknown_sleep(now, retained);
                Err(ResumeError::Empty.into())
            }
        };
        // SAFETY: the caller's promise.
        unsafe { retention.lend(memory, resume) }
    })
}
