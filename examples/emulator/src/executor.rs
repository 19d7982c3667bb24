//! One task and its clock.

use core::future::poll_fn;
use core::pin::Pin;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use hybrid_kem::Instant;
use hybrid_kem::adapter::Clock;

use crate::{cpu, meter};

/// Milliseconds since reset, and the reading of [`cpu::nanos`] at which that was so.
static MILLIS: AtomicU32 = AtomicU32::new(0);
static MILLIS_AT: AtomicU32 = AtomicU32::new(0);
/// When to poll the task again if no byte comes.
static ALARM: AtomicU32 = AtomicU32::new(0);

/// Must be called every four seconds, which the ticks see to.
pub(crate) fn millis() -> u32 {
    let at = MILLIS_AT.load(Relaxed);
    let passed = cpu::nanos().wrapping_sub(at) / 1_000_000;
    MILLIS_AT.store(at.wrapping_add(passed * 1_000_000), Relaxed);
    MILLIS.store(MILLIS.load(Relaxed) + passed, Relaxed);
    MILLIS.load(Relaxed)
}

/// Halts until `deadline`, or until a byte is waiting if `listening`. The meters stand still.
#[inline(never)]
pub(crate) fn halt_until(deadline: u32, listening: bool) {
    meter::unmetered(|| {
        while !(listening && cpu::byte_waiting()) && millis() < deadline {
            cpu::halt(listening);
        }
    });
}

/// Runs a task to its end.
pub fn block_on<F: Future>(mut task: Pin<&mut F>) -> F::Output {
    fn wake(_: *const ()) {
        ALARM.store(0, Relaxed);
    }
    static WAKER: RawWakerVTable =
        RawWakerVTable::new(|data| RawWaker::new(data, &WAKER), wake, wake, |_| ());
    // SAFETY: none of the four functions uses the pointer.
    let waker = unsafe { Waker::new(core::ptr::null(), &WAKER) };
    loop {
        ALARM.store(u32::MAX, Relaxed);
        meter::begin_call();
        let poll = task.as_mut().poll(&mut Context::from_waker(&waker));
        meter::end_call();
        match poll {
            Poll::Ready(output) => return output,
            Poll::Pending => halt_until(ALARM.load(Relaxed), true),
        }
    }
}

/// The time since reset.
#[derive(Clone, Copy)]
pub struct Uptime;

impl Clock for Uptime {
    fn now(&self) -> Instant {
        Instant::from_millis(millis().into())
    }

    fn wait_until(&self, deadline: Instant) -> impl Future<Output = ()> {
        let deadline = u32::try_from(deadline.as_millis()).unwrap_or(u32::MAX);
        poll_fn(move |_| {
            if millis() >= deadline {
                return Poll::Ready(());
            }
            ALARM.store(ALARM.load(Relaxed).min(deadline), Relaxed);
            Poll::Pending
        })
    }
}
