//! The rotation decision: samples, limits and deadlines.

use core::time::Duration;

use crate::detect::{Detector, Sample, decay};
use crate::time::since;
use crate::{Cause, Config, Counts, Instant, Reason};

/// Other traffic starts to shorten a key's life at the first share of the link, and has cut it
/// to `stressed_age` at the second, as in the paper's figure 8.
const CONGESTION: (f32, f32) = (0.25, 0.70);

/// A clock may stumble by this many milliseconds, as when two threads read it.
const CLOCK_SLACK: u64 = 1000;

/// Decides when one channel's key should be rotated.
///
/// 1. Call [`rotated`](Self::rotated) for the first key and every later one, whoever asked for it.
/// 2. Report events as they happen, with [`count_bytes`](Self::count_bytes) and
///    [`count`](Self::count); or read counters on a timer, and [`observe`](Self::observe) them;
///    or both.
/// 3. Call [`poll`](Self::poll) when one of those says that a rotation is due, and at
///    [`next_deadline`](Self::next_deadline).
///
/// Every call does a bounded amount of work, however long the node slept. The state is plain
/// data with no secret and no pointer, so it may stay in retained RAM through deep sleep.
#[derive(Clone, Debug)]
pub struct Policy {
    config: Config,
    detector: Detector,
    /// The sample in progress, and when it began.
    open: Counts,
    opened: u64,
    /// The latest time seen.
    now: u64,
    born: u64,
    /// No anomaly or congestion causes a rotation before this time.
    early_from: u64,
    key_bytes: u64,
    threshold: u64,
    /// Equation 5 for the key's bytes and for everyone else's, in bytes a second.
    average: f32,
    others: f32,
    /// The state of a generator that is stepped for each key, or 0 for no jitter.
    jitter: u32,
    /// An alarm that no rotation has answered yet.
    unanswered: Option<Cause>,
    due: Option<Reason>,
    started: bool,
    /// `observe` has been called, and so sets the pace of the samples.
    observed: bool,
}

const _: () = assert!(size_of::<Policy>() <= 512);

impl Policy {
    /// A policy whose first key dates from the first time that it is given.
    pub const fn new(config: Config) -> Self {
        Self {
            config,
            detector: Detector::new(),
            open: Counts::new(),
            opened: 0,
            now: 0,
            born: 0,
            early_from: 0,
            key_bytes: 0,
            threshold: 0,
            average: 0.0,
            others: 0.0,
            jitter: 0,
            unanswered: None,
            due: None,
            started: false,
            observed: false,
        }
    }

    /// Turns on jitter, so that nodes that start together do not rotate together.
    ///
    /// The seed need not be secret, only different for each link: an id or a MAC address will do.
    #[must_use]
    pub const fn with_seed(mut self, seed: u64) -> Self {
        // Multiplying by 2^64 / φ spreads neighbouring seeds over the high bits.
        self.jitter = ((seed ^ (seed >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 | 1;
        self
    }

    /// Reports that a new key is in use, whether this policy, the peer or a reconnection caused it.
    ///
    /// What the policy has learned about the link is kept.
    pub fn rotated(&mut self, now: Instant) {
        self.advance(now);
        if matches!(self.due, Some(Reason::Anomaly(_) | Reason::Congestion)) {
            self.early_from = self.now.saturating_add(self.config.stressed_age.into());
        }
        self.born = self.now;
        self.key_bytes = 0;
        self.unanswered = None;
        self.due = None;
        // Marsaglia's xorshift32, which leaves 0 at 0.
        self.jitter ^= self.jitter << 13;
        self.jitter ^= self.jitter >> 17;
        self.jitter ^= self.jitter << 5;
    }

    /// Reports one record that the key protected, sent or received. Returns whether a rotation is
    /// due, in which case [`poll`](Self::poll) says why.
    ///
    /// Except once per sample, this is a few additions and comparisons. It notices a key's age
    /// only then, so keep to [`next_deadline`](Self::next_deadline) as well.
    #[inline]
    pub fn count_bytes(&mut self, now: Instant, bytes: u64) -> bool {
        let into_sample = now.as_millis().wrapping_sub(self.opened);
        if into_sample < self.config.sample_interval.into() && self.started {
            self.now = self.now.max(now.as_millis());
        } else {
            self.poll(now);
        }
        self.open.key_bytes = self.open.key_bytes.saturating_add(bytes);
        self.key_bytes = self.key_bytes.saturating_add(bytes);
        if self.key_bytes >= self.threshold {
            self.due.get_or_insert(Reason::Volume);
        }
        self.due.is_some()
    }

    /// Reports events that have just happened, such as a replay, and then [`poll`](Self::poll)s.
    pub fn count(&mut self, now: Instant, counts: Counts) -> Option<Reason> {
        self.advance(now);
        self.absorb(&counts);
        self.decide()
    }

    /// Reports what counters gathered since the previous call, and then [`poll`](Self::poll)s.
    ///
    /// Call it about every [`Config::sample_interval`]; a late call is averaged over the time
    /// that it covers. From the first call on, only this method ends a sample, so keep calling
    /// it, with [`Counts::new`] if the counters cannot be read. Its timer is the caller's, and is
    /// not part of [`next_deadline`](Self::next_deadline).
    pub fn observe(&mut self, now: Instant, counts: Counts) -> Option<Reason> {
        self.observed = true;
        let first = !self.started;
        self.advance(now);
        self.absorb(&counts);
        let (elapsed, interval) = (since(self.opened, self.now), self.interval());
        if first {
            // These counts cover an unknown time, so they give no rate.
            self.open = Counts::new();
        } else if elapsed >= interval - interval / 4 {
            // The margin lets a timer that fires a little early end its sample all the same.
            self.close_sample(elapsed);
            self.opened = self.now;
        }
        self.decide()
    }

    /// Why the key should be rotated now, if it should. The answer stands until
    /// [`rotated`](Self::rotated). Calling early or often is harmless.
    pub fn poll(&mut self, now: Instant) -> Option<Reason> {
        self.advance(now);
        self.decide()
    }

    /// When to [`poll`](Self::poll) if nothing else happens. Any other call may move it.
    ///
    /// An idle or ordinary link needs no wake-up before its key's age limit. The answer is `None`
    /// before the first key, and while a rotation is due: then only `rotated` changes anything.
    pub fn next_deadline(&self) -> Option<Instant> {
        if !self.started || self.due.is_some() {
            return None;
        }
        let mut deadline = self.timer().0;
        if !self.observed && self.open != Counts::new() {
            let interval = self.interval();
            if self
                .detector
                .is_notable(&self.config, &Sample::new(&self.open, interval, interval))
            {
                deadline = deadline.min(self.opened.saturating_add(interval.into()));
            }
        }
        Some(Instant::from_millis(deadline))
    }

    /// The cause of the alarm, while the policy is in the elevated state.
    ///
    /// [`Cause::Bandwidth`] gives way to any error count that would have raised an alarm itself.
    pub fn elevated(&self) -> Option<Cause> {
        self.detector.elevated()
    }

    /// How many times the policy has entered the elevated state. It wraps.
    pub fn alarms(&self) -> u32 {
        self.detector.alarms()
    }

    /// The bytes reported under the current key.
    pub fn key_bytes(&self) -> u64 {
        self.key_bytes
    }

    /// The current key's age at `now`.
    pub fn key_age(&self, now: Instant) -> Duration {
        let born = if self.started {
            self.born
        } else {
            now.as_millis()
        };
        Duration::from_millis(now.as_millis().saturating_sub(born))
    }

    /// How many bytes the current key may carry, as traffic stands; see [`Config::threshold`].
    pub fn volume_threshold(&self) -> u64 {
        if self.started {
            self.threshold
        } else {
            self.config.threshold(0.0, 0.0)
        }
    }

    /// The average bandwidth under the key (equation 5), in bytes a second.
    pub fn bandwidth(&self) -> f32 {
        self.average
    }

    /// The share of the link's capacity that other traffic takes, from 0 to 1.
    pub fn congestion(&self) -> f32 {
        (self.others / self.config.capacity).min(1.0)
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    fn interval(&self) -> u32 {
        self.config.sample_interval.max(1)
    }

    fn absorb(&mut self, counts: &Counts) {
        self.open.absorb(counts);
        self.key_bytes = self.key_bytes.saturating_add(counts.key_bytes);
    }

    /// Moves the clock, ending the open sample and skipping the idle ones after it.
    fn advance(&mut self, now: Instant) {
        let now = now.as_millis();
        if !self.started {
            self.threshold = self.volume_threshold();
            self.started = true;
            (self.now, self.born, self.opened) = (now, now, now);
        } else if now.saturating_add(CLOCK_SLACK) < self.now {
            self.due.get_or_insert(Reason::Clock);
            self.early_from = self.early_from.saturating_sub(self.now - now);
            (self.now, self.born, self.opened) = (now, now, now);
        }
        self.now = self.now.max(now);

        let (elapsed, interval) = (since(self.opened, self.now), self.interval());
        if self.observed || elapsed < interval {
            return;
        }
        self.close_sample(interval);
        let idle = elapsed / interval - 1;
        if idle > 0 {
            self.detector.idle(&self.config, idle, idle * interval);
            let left = decay(1.0 - self.config.gamma, idle);
            self.average *= left;
            self.others *= left;
            self.set_threshold(0.0);
        }
        self.opened = self.now - u64::from(elapsed % interval);
    }

    fn close_sample(&mut self, elapsed: u32) {
        let counts = core::mem::take(&mut self.open);
        let sample = Sample::new(&counts, elapsed, self.interval());
        if let Some(cause) = self.detector.judge(&self.config, &sample) {
            self.unanswered.get_or_insert(cause);
        }
        let own = counts.key_bytes as f32 * 1000.0 / elapsed as f32;
        let all = sample.bytes * 1000.0 / self.interval() as f32;
        // A flood must not leave a higher average behind, and with it a higher threshold.
        let own_learned = if self.detector.is_wary() {
            own.min(self.average)
        } else {
            own
        };
        self.average += self.config.gamma * (own_learned - self.average);
        self.others += self.config.gamma * ((all - own).max(0.0) - self.others);
        self.set_threshold(own);
    }

    fn set_threshold(&mut self, current: f32) {
        let threshold = self.config.threshold(self.average, current);
        if threshold < self.threshold || !self.detector.is_wary() {
            self.threshold = threshold;
        }
    }

    fn decide(&mut self) -> Option<Reason> {
        if self.due.is_none() {
            let (at, reason) = self.timer();
            if self.key_bytes >= self.threshold {
                self.due = Some(Reason::Volume);
            } else if self.now >= at {
                self.due = Some(reason);
            }
        }
        self.due
    }

    /// When time alone will make a rotation due, and why.
    fn timer(&self) -> (u64, Reason) {
        let Config {
            max_age,
            stressed_age,
            ..
        } = self.config;
        let after = |life: u32| {
            self.born
                .saturating_add((life - self.jitter_of(life)).into())
        };
        let age = (after(max_age), Reason::Age);

        let (wanted, reason) = if let Some(cause) = self.unanswered {
            // One broadcast flood alarms a whole fleet at once; jitter spreads the answers.
            let raised = self
                .opened
                .saturating_sub(self.detector.elevated_for().into());
            (
                raised.saturating_add((self.jitter_of(stressed_age) / 2).into()),
                Reason::Anomaly(cause),
            )
        } else if let Some(cause) = self.elevated() {
            (after(stressed_age), Reason::Anomaly(cause))
        } else {
            let stress = (self.congestion() - CONGESTION.0) / (CONGESTION.1 - CONGESTION.0);
            let life = if stress >= 1.0 {
                stressed_age
            } else if stress > 0.0 {
                // The rate of rotation, not the life, grows in proportion.
                (1.0 / ((1.0 - stress) / max_age as f32 + stress / stressed_age as f32)) as u32
            } else {
                return age;
            };
            (after(life), Reason::Congestion)
        };
        let early = wanted.max(self.early_from);
        if early < age.0 { (early, reason) } else { age }
    }

    /// This key's random share of `span`, from none to `jitter_percent`.
    fn jitter_of(&self, span: u32) -> u32 {
        let most = span / 100 * u32::from(self.config.jitter_percent.min(50));
        ((u64::from(most) * u64::from(self.jitter)) >> 32) as u32
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(Config::DEFAULT)
    }
}
