//! The RAM that holds a session through deep sleep.

use core::fmt;
use core::time::Duration;

use zeroize::Zeroize;

use crate::{Instant, RekeyPolicy};

/// The RAM that holds a session through deep sleep: RTC memory, backup SRAM, a `.noinit` section.
///
/// A snapshot exists only inside this memory. It cannot be read out or cloned, suspending moves
/// the session in, and resuming erases it before any record is sent or accepted. So a reset at any
/// point leaves at most one copy, and no nonce repeats.
///
/// **Never copy the bytes, and never give it flash or anything else that can be rolled back.**
///
/// A write-back cache can roll it back too: a reset discards the erasure while it is still in the
/// cache. So on a bare-metal target that may have one there is no `new`, and the choice is between
/// [`with_flush`](Self::with_flush) and [`uncached`](Self::uncached).
///
/// ```compile_fail
/// let mut memory = [0; hybrid_kem::Retained::LEN];
/// let retained = hybrid_kem::Retained::new(&mut memory);
/// let second = hybrid_kem::Retained::clone(&retained);
/// ```
pub struct Retained<'m> {
    pub(super) memory: &'m mut [u8; Retained::LEN],
    policy: Option<&'m mut [u8; Retained::POLICY_LEN]>,
    flush: Option<&'m Flush<'m>>,
}

type Flush<'m> = dyn Fn(&[u8]) + Sync + 'm;

impl<'m> Retained<'m> {
    /// The bytes of memory needed.
    pub const LEN: usize = 1024;
    /// The bytes of a [policy's block](Self::with_policy).
    pub const POLICY_LEN: usize = crate::policy::BLOCK_LEN;
    /// Whether this target may have a write-back cache, so that there is no `new`.
    pub const MAY_BE_CACHED: bool = cfg!(may_cache);

    /// Takes over the memory as the last boot left it. Any contents are safe.
    ///
    /// This exists on hosts, on the Cortex-M0, M3 and M23, on RV32IMC and its neighbours, and on the
    /// Cortex-M4 and M33 if `-C target-cpu` names them.
    #[cfg(not(may_cache))]
    pub const fn new(memory: &'m mut [u8; Retained::LEN]) -> Self {
        Self::uncached(memory)
    }

    /// Takes over memory that no write-back cache stands before, as on a Cortex-M4.
    pub const fn uncached(memory: &'m mut [u8; Retained::LEN]) -> Self {
        Self {
            memory,
            policy: None,
            flush: None,
        }
    }

    /// Takes over memory behind a write-back cache, as on a Cortex-M7 or Cortex-A. `flush` cleans
    /// the cache for the bytes that it is given, and returns when they have reached the RAM. It is
    /// called after every store and every erasure.
    pub const fn with_flush(
        memory: &'m mut [u8; Retained::LEN],
        flush: &'m (dyn Fn(&[u8]) + Sync),
    ) -> Self {
        Self {
            memory,
            policy: None,
            flush: Some(flush),
        }
    }

    /// Adds retained memory for the link's [`RekeyPolicy`], which then sleeps and wakes with the link:
    /// it keeps its baseline, its alarms and the key's volume. Without this, a policy that is made
    /// anew at each wake learns only the key's age.
    ///
    /// The block holds no secret, outlives sessions, and is not erased. Any contents are safe.
    #[must_use]
    pub const fn with_policy(mut self, block: &'m mut [u8; Retained::POLICY_LEN]) -> Self {
        self.policy = Some(block);
        self
    }

    /// Writes other retained memory through the same cache.
    pub(crate) fn flush_beside(&self, memory: &[u8]) {
        if let Some(flush) = self.flush.filter(|_| !memory.is_empty()) {
            zeroize::optimization_barrier(memory);
            flush(memory);
        }
    }

    pub(crate) fn save_policy(&mut self, policy: &mut impl RekeyPolicy, now: Instant) {
        if let Some(block) = self.policy.as_deref_mut() {
            policy.save(now, block);
            zeroize::optimization_barrier(block);
            self.flush.inspect(|flush| flush(block));
        }
    }

    pub(crate) fn restore_policy(&self, policy: &mut impl RekeyPolicy, now: Instant, slept: u64) {
        if let Some(block) = &self.policy {
            policy.restore(now, block, Duration::from_millis(slept));
        }
    }

    /// Destroys any snapshot. The writes are volatile and are not reordered with what follows.
    pub fn erase(&mut self) {
        self.memory.zeroize();
        self.flush();
    }

    /// The message layer's part of the memory. The link's snapshot counts it as zeros, so the layer
    /// writes it after the link has suspended, and zeroes it before the link resumes.
    pub(crate) fn layer(&mut self) -> &mut [u8; 320] {
        const END: usize = Retained::LEN - crate::TAG_LEN;
        &mut self.memory[END - 320..END].as_chunks_mut().0[0]
    }

    /// Makes what was written reach the RAM. The next to read it is another boot, which the compiler
    /// cannot see.
    pub(crate) fn flush(&mut self) {
        zeroize::optimization_barrier(self.memory);
        core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
        if let Some(flush) = self.flush {
            flush(self.memory);
        }
    }
}

impl fmt::Debug for Retained<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retained").finish_non_exhaustive()
    }
}
