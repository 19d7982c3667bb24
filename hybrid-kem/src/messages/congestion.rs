//! The round trip, the congestion window and the pacer of RFC 9002.

/// Milliseconds that wrap. No timer here runs for more than days.
pub(super) type Millis = u32;

/// How long a receiver may hold back an acknowledgement.
pub(super) const MAX_ACK_DELAY: Millis = 25;
/// RFC 9002's `kGranularity` is 1 ms, and a reading of the clock may be another one short.
const GRANULARITY: Millis = 2;
/// Longer round trips count as this, about 2 hours, so that no product below overflows.
const LONGEST_ROUND_TRIP: Millis = 1 << 23;
const LARGEST_WINDOW: u32 = 1 << 28;

/// The time left until `deadline`, or zero if it has come.
pub(super) fn until(deadline: Millis, now: Millis) -> Millis {
    deadline.wrapping_sub(now).cast_signed().max(0) as u32
}

/// The estimator of section 5.3. Samples include the peer's delay, which a duty cycle can make the
/// greater part.
#[cfg_attr(test, derive(Clone))]
pub(super) struct RoundTrip {
    /// In eighths of a millisecond, as `variation` is.
    pub(super) smoothed: u32,
    pub(super) variation: u32,
    latest: Millis,
    pub(super) measured: bool,
}

impl RoundTrip {
    /// `kInitialRtt`, for when the handshake has given none.
    pub(super) const UNKNOWN: Millis = 333;

    pub(super) const fn guess(millis: Millis) -> Self {
        let latest = match millis < LONGEST_ROUND_TRIP {
            true => millis,
            false => LONGEST_ROUND_TRIP,
        };
        Self {
            smoothed: 8 * latest,
            variation: 4 * latest,
            latest,
            measured: false,
        }
    }

    pub(super) fn sample(&mut self, millis: Millis) {
        let mut new = Self::guess(millis);
        if self.measured {
            let error = self.smoothed.abs_diff(new.smoothed);
            new.variation = (3 * self.variation + error) / 4;
            new.smoothed = (7 * self.smoothed + new.smoothed) / 8;
        }
        *self = Self {
            measured: true,
            ..new
        };
    }

    /// Whether loaded values are in the range that samples give.
    pub(super) fn is_sound(&self) -> bool {
        self.smoothed.max(self.variation) <= 8 * LONGEST_ROUND_TRIP
    }

    /// Section 6.2.1.
    pub(super) fn probe_timeout(&self) -> Millis {
        self.smoothed.div_ceil(8) + (self.variation / 2).max(GRANULARITY) + MAX_ACK_DELAY
    }

    /// Section 6.1.2: how much older than an acknowledged record another must be to count as lost.
    pub(super) fn loss_delay(&self) -> Millis {
        let round_trip = (self.smoothed / 8).max(self.latest);
        round_trip + (round_trip / 8).max(GRANULARITY)
    }
}

/// NewReno (section 7.3) and its pacer (section 7.7). Sizes are those of whole datagrams.
#[cfg_attr(test, derive(Clone))]
pub(super) struct Congestion {
    /// The largest datagram that the path takes.
    datagram: u32,
    /// Zero until that is known.
    window: u32,
    threshold: u32,
    in_flight: u32,
    /// Bytes acknowledged towards the next increase in congestion avoidance.
    acknowledged: u32,
    /// Records below this were sent before the last loss was found.
    recovery: u32,
    /// Bytes sent that the pacer has yet to allow for, as of `paced_at`.
    debt: u32,
    paced_at: Millis,
}

impl Congestion {
    pub(super) const NEW: Self = Self {
        datagram: 0,
        window: 0,
        threshold: u32::MAX,
        in_flight: 0,
        acknowledged: 0,
        recovery: 0,
        debt: 0,
        paced_at: 0,
    };

    pub(super) fn set_datagram(&mut self, size: u32) {
        self.datagram = size;
        if self.window == 0 {
            self.window = self.initial_window();
        }
        self.window = self.window.max(2 * size);
    }

    /// Section 7.2. It is also the pacer's burst.
    fn initial_window(&self) -> u32 {
        (10 * self.datagram).min(14_720).max(2 * self.datagram)
    }

    pub(super) fn in_flight(&self) -> u32 {
        self.in_flight
    }

    pub(super) fn has_room(&self) -> bool {
        self.in_flight + self.datagram <= self.window
    }

    /// How long the pacer holds back the next datagram. Its rate is 5/4 of a window a round trip.
    pub(super) fn delay(&mut self, now: Millis, round_trip: &RoundTrip) -> Millis {
        let rate = (10 * self.window / round_trip.smoothed.max(1)).max(1);
        let elapsed = now.wrapping_sub(core::mem::replace(&mut self.paced_at, now));
        self.debt = self.debt.saturating_sub(elapsed.saturating_mul(rate));
        // A timer can be a few ticks late, and a fast path must not idle for that.
        let burst = self.initial_window().max(rate.saturating_mul(3));
        let excess = (self.debt + self.datagram).saturating_sub(burst);
        excess.div_ceil(rate.max(1))
    }

    pub(super) fn on_sent(&mut self, size: u32) {
        self.in_flight += size;
        self.debt = (self.debt + size).min(LARGEST_WINDOW);
    }

    /// The record no longer counts, whatever became of it.
    pub(super) fn forget(&mut self, size: u32) {
        self.in_flight -= size;
    }

    /// Section 7.8: a window that is not being used does not grow.
    pub(super) fn is_in_use(&self) -> bool {
        2 * (self.in_flight + self.datagram) > self.window && self.window < LARGEST_WINDOW / 2
    }

    pub(super) fn grow(&mut self, number: u32, size: u32) {
        if number < self.recovery {
            return;
        }
        if self.window < self.threshold {
            self.window += size;
            return;
        }
        self.acknowledged += size;
        if self.acknowledged >= self.window {
            self.acknowledged -= self.window;
            self.window += self.datagram;
        }
    }

    /// Returns whether this loss begins a recovery period. `next` is the next record's number.
    pub(super) fn on_lost(&mut self, number: u32, next: u32) -> bool {
        let begins = number >= self.recovery;
        if begins {
            self.recovery = next;
            self.window = (self.window / 2).max(2 * self.datagram);
            self.threshold = self.window;
        }
        begins
    }

    /// Section 7.6.2: persistent congestion, as of the probe that is numbered `next`. The threshold
    /// is halved only the `first` time, and not again when the probes are found lost.
    pub(super) fn collapse(&mut self, next: u32, first: bool) {
        if first {
            self.on_lost(next, next);
        }
        (self.window, self.recovery) = (2 * self.datagram, next.saturating_add(1));
    }

    /// RFC 9000, section 9.4: what was learnt of one path says nothing of another.
    pub(super) fn change_path(&mut self, next: u32) {
        (self.window, self.threshold) = (self.initial_window(), u32::MAX);
        self.recovery = next;
    }
}
