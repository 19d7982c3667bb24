//! Waiting, always against a deadline.
//!
//! Any `embedded-hal` delay is a [`Wait`] that polls. [`WithInterrupt`] adds an interrupt, so that
//! the CPU sleeps through transfers. Drivers read no clock: they add up the time that their waits
//! report, so a timeout is never early, and is late by the time spent reading registers.

use core::time::Duration;

use embedded_hal::delay::DelayNs;

use crate::Error;

const POLL_NS: u32 = 1_000;
const POLL: Duration = Duration::from_nanos(POLL_NS as u64);

/// How a driver passes time.
pub trait Wait {
    /// Pauses briefly between two looks at a register, and returns the time that passed.
    fn pause(&mut self) -> Duration;

    /// Sleeps until the device interrupts or `limit` has passed, and returns the time that
    /// passed. Waking early is harmless.
    fn sleep(&mut self, limit: Duration) -> Duration {
        let _ = limit;
        self.pause()
    }
}

impl<D: DelayNs> Wait for D {
    fn pause(&mut self) -> Duration {
        self.delay_ns(POLL_NS);
        POLL
    }
}

/// A device's level-sensitive interrupt line.
pub trait Interrupt {
    /// Unmasks the line and blocks until it is high or `limit` has passed. Returns the time that
    /// passed.
    fn wait(&mut self, limit: Duration) -> Duration;
}

/// A delay for short waits, and an interrupt for transfers.
#[derive(Debug)]
pub struct WithInterrupt<D, I> {
    delay: D,
    interrupt: I,
}

impl<D, I> WithInterrupt<D, I> {
    /// `interrupt` is an [`Interrupt`] or, for async drivers, an `embedded-hal-async` input that
    /// is high while the device interrupts.
    pub const fn new(delay: D, interrupt: I) -> Self {
        Self { delay, interrupt }
    }
}

impl<D: DelayNs, I: Interrupt> Wait for WithInterrupt<D, I> {
    fn pause(&mut self) -> Duration {
        self.delay.pause()
    }

    fn sleep(&mut self, limit: Duration) -> Duration {
        self.interrupt.wait(limit)
    }
}

/// Calls `ready` until it gives a value, pausing in between.
///
/// # Errors
/// The first error of `ready`, or [`Error::Timeout`].
pub fn poll_until<T>(
    wait: &mut impl Wait,
    timeout: Duration,
    ready: impl FnMut() -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    until(timeout, ready, |_| wait.pause())
}

/// Like [`poll_until`], for an event that raises the device's interrupt.
///
/// # Errors
/// The first error of `ready`, or [`Error::Timeout`].
pub fn sleep_until<T>(
    wait: &mut impl Wait,
    timeout: Duration,
    ready: impl FnMut() -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    until(timeout, ready, |left| wait.sleep(left))
}

fn until<T>(
    mut left: Duration,
    mut ready: impl FnMut() -> Result<Option<T>, Error>,
    mut pass_time: impl FnMut(Duration) -> Duration,
) -> Result<T, Error> {
    loop {
        if let Some(value) = ready()? {
            return Ok(value);
        }
        if left.is_zero() {
            return Err(Error::Timeout);
        }
        left = charge(left, pass_time(left));
    }
}

/// Every round costs at least a poll interval, so a stuck interrupt cannot stop the clock.
fn charge(left: Duration, spent: Duration) -> Duration {
    left.saturating_sub(spent.max(POLL))
}

/// How an async driver passes time. Any `embedded-hal-async` delay is one.
#[cfg(feature = "async")]
pub trait AsyncWait {
    /// As [`Wait::sleep`].
    fn sleep(&mut self, limit: Duration) -> impl Future<Output = Duration>;
}

#[cfg(feature = "async")]
impl<D: embedded_hal_async::delay::DelayNs> AsyncWait for D {
    async fn sleep(&mut self, _: Duration) -> Duration {
        // About one full-size Ethernet frame through a core; an executor gains nothing from less.
        self.delay_ns(10 * POLL_NS).await;
        10 * POLL
    }
}

#[cfg(feature = "async")]
impl<D, I> AsyncWait for WithInterrupt<D, I>
where
    D: embedded_hal_async::delay::DelayNs,
    I: embedded_hal_async::digital::Wait,
{
    async fn sleep(&mut self, limit: Duration) -> Duration {
        use embassy_futures::select::{Either, select};
        let micros = u32::try_from(limit.as_micros()).unwrap_or(u32::MAX);
        match select(self.interrupt.wait_for_high(), self.delay.delay_us(micros)).await {
            // The time before the interrupt is unknown. The pause makes the charge a true lower
            // bound, and lets other tasks run if the line is stuck high.
            Either::First(_) => {
                self.delay.delay_ns(POLL_NS).await;
                POLL
            }
            Either::Second(()) => Duration::from_micros(micros.into()),
        }
    }
}

/// The async form of [`sleep_until`]. It is cancel-safe.
///
/// # Errors
/// The first error of `ready`, or [`Error::Timeout`].
#[cfg(feature = "async")]
pub async fn sleep_until_async<T>(
    wait: &mut impl AsyncWait,
    timeout: Duration,
    mut ready: impl FnMut() -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    let mut left = timeout;
    loop {
        if let Some(value) = ready()? {
            return Ok(value);
        }
        if left.is_zero() {
            return Err(Error::Timeout);
        }
        left = charge(left, wait.sleep(left).await);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Elapsed(u64);

    impl DelayNs for Elapsed {
        fn delay_ns(&mut self, ns: u32) {
            self.0 += u64::from(ns);
        }
    }

    struct StuckHigh;

    impl Interrupt for StuckHigh {
        fn wait(&mut self, _: Duration) -> Duration {
            Duration::ZERO
        }
    }

    #[test]
    fn a_timeout_is_never_early() {
        let mut delay = Elapsed(0);
        let result = poll_until(&mut delay, Duration::from_nanos(2_500), || Ok(None::<()>));
        assert_eq!((result, delay.0), (Err(Error::Timeout), 3_000));
    }

    #[test]
    fn an_event_during_the_last_pause_counts() {
        let mut looks = [None, Some(7)].into_iter();
        let result = poll_until(&mut Elapsed(0), POLL, || Ok(looks.next().flatten()));
        assert_eq!(result, Ok(7));
    }

    #[test]
    fn a_stuck_interrupt_still_times_out() {
        let mut wait = WithInterrupt::new(Elapsed(0), StuckHigh);
        let result = sleep_until(&mut wait, Duration::from_millis(1), || Ok(None::<()>));
        assert_eq!(result, Err(Error::Timeout));
    }
}
