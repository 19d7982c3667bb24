//! The rotation decision: samples, limits and deadlines.

use core::time::Duration;

use crate::detect::{Detector, Sample, decay};
use crate::saved::{self, saved};
use crate::time::long_millis;
use crate::{Cause, Config, Counts, Instant, Reason, ResumeError};

/// Other traffic starts to shorten a key's life at the first share of the link, and has cut it
/// to `stressed_age` at the second, as in the paper's figure 8.
const CONGESTION: (f32, f32) = (0.25, 0.70);

/// A reading that is less than this many milliseconds old is stale, as when two threads read the
/// clock. An older one shows that the clock has stepped back.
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
/// Every call does a bounded amount of work, however long the node slept. A clock that steps
/// back counts as no time. The state is plain data with no secret and no pointer; a node that loses
/// its RAM in sleep carries it over with [`suspend`](Self::suspend) and [`resume`](Self::resume).
#[derive(Clone, Debug)]
pub struct Policy {
    config: Config,
    detector: Detector,
    /// The latest reading of the caller's clock. All other times are spans from it, so that they
    /// keep their meaning when the clock steps back or starts again.
    reading: u64,
    /// The sample in progress, and how long ago it began.
    open: Counts,
    open_for: u32,
    age: u64,
    /// No anomaly or congestion causes a rotation until this much more time has passed.
    hold_off: u32,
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

saved!(Policy: age, key_bytes, threshold, open_for, hold_off, average, others, jitter, unanswered,
    due, started, observed, open, detector);

impl Policy {
    /// The bytes that [`suspend`](Self::suspend) writes.
    pub const SAVED_LEN: usize = saved::LEN;

    /// A policy whose first key dates from the first time that it is given.
    pub const fn new(config: Config) -> Self {
        Self {
            config,
            detector: Detector::new(),
            reading: 0,
            open: Counts::new(),
            open_for: 0,
            age: 0,
            hold_off: 0,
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
            self.hold_off = self.config.stressed_age;
        }
        self.age = 0;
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
        self.read_clock(now);
        if self.open_for >= self.config.sample_interval {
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
        let (elapsed, interval) = (self.open_for, self.interval());
        if first {
            // These counts cover an unknown time, so they give no rate.
            self.open = Counts::new();
        } else if elapsed >= interval - interval / 4 {
            // The margin lets a timer that fires a little early end its sample all the same.
            self.close_sample(elapsed);
            self.open_for = 0;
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
        let mut left = self.timer().0;
        if !self.observed && self.open != Counts::new() {
            let interval = self.interval();
            if self
                .detector
                .is_notable(&self.config, &Sample::new(&self.open, interval, interval))
            {
                left = left.min(i64::from(interval) - i64::from(self.open_for));
            }
        }
        Some(Instant::from_millis(
            self.reading.saturating_add_signed(left),
        ))
    }

    /// Writes all that the policy knows into `block`, which is memory that keeps its contents in
    /// sleep. The block holds no secret.
    ///
    /// ```
    /// use core::time::Duration;
    /// use fa_kyber::{Config, Instant, Policy};
    ///
    /// let mut block = [0; Policy::SAVED_LEN];
    /// let mut policy = Policy::new(Config::BATTERY_SENSOR);
    /// policy.count_bytes(Instant::ZERO, 64);
    /// policy.suspend(Instant::from_millis(500), &mut block);
    ///
    /// // A minute later the node boots, and its clock starts again.
    /// let mut policy = Policy::new(Config::BATTERY_SENSOR);
    /// policy.resume(Instant::ZERO, &block, Some(Duration::from_secs(60)))?;
    /// assert_eq!(policy.key_bytes(), 64);
    /// assert_eq!(policy.key_age(Instant::ZERO).as_millis(), 60_500);
    /// # Ok::<(), fa_kyber::ResumeError>(())
    /// ```
    pub fn suspend(&mut self, now: Instant, block: &mut [u8; Self::SAVED_LEN]) {
        if self.started {
            self.read_clock(now);
        }
        saved::save(self, self.config, block);
    }

    /// Goes on from what [`suspend`](Self::suspend) wrote, exactly as if the policy had stayed in
    /// memory and seen nothing for `slept`. `now` may have started again from zero.
    ///
    /// If no clock can tell how long the sleep was, pass `None`. The baseline is then kept, and a
    /// rotation is due for [`Reason::Clock`].
    ///
    /// # Errors
    ///
    /// If the block is not one that a policy with these settings wrote. The policy is unchanged.
    pub fn resume(
        &mut self,
        now: Instant,
        block: &[u8; Self::SAVED_LEN],
        slept: Option<Duration>,
    ) -> Result<(), ResumeError> {
        saved::load(self, self.config, block)?;
        // The limits hold whatever the block says.
        self.threshold = self.threshold.min(self.config.max_volume);
        self.reading = now.as_millis();
        match slept {
            _ if !self.started => {}
            Some(slept) => self.pass(long_millis(slept)),
            None => _ = self.due.get_or_insert(Reason::Clock),
        }
        Ok(())
    }

    /// Reports that the channel has woken with a key of this age, and takes up the clock at `now`.
    ///
    /// This serves a policy that stayed in RAM while its clock stopped or started again, and keeps
    /// a new one from taking an old key for young. After [`resume`](Self::resume) it changes nothing.
    pub fn set_key_age(&mut self, now: Instant, age: Duration) {
        let age = long_millis(age);
        if self.started {
            self.reading = now.as_millis();
            self.pass(age.saturating_sub(self.age));
        } else {
            self.rotated(now);
        }
        self.age = age;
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
        if !self.started {
            return Duration::ZERO;
        }
        let unseen = now.as_millis().saturating_sub(self.reading);
        Duration::from_millis(self.age.saturating_add(unseen))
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

    /// Lets the time pass that the clock has gained since its last reading.
    #[inline]
    fn read_clock(&mut self, now: Instant) {
        let now = now.as_millis();
        if !self.started {
            self.start();
        } else if let Some(gained) = now.checked_sub(self.reading) {
            self.pass(gained);
        } else if self.reading - now < CLOCK_SLACK {
            return;
        }
        self.reading = now;
    }

    #[cold]
    fn start(&mut self) {
        self.threshold = self.volume_threshold();
        self.started = true;
    }

    #[inline]
    fn pass(&mut self, millis: u64) {
        self.age = self.age.saturating_add(millis);
        let millis = u32::try_from(millis).unwrap_or(u32::MAX);
        self.open_for = self.open_for.saturating_add(millis);
        self.hold_off = self.hold_off.saturating_sub(millis);
    }

    /// Moves the clock, ending the open sample and skipping the idle ones after it.
    fn advance(&mut self, now: Instant) {
        self.read_clock(now);
        let (elapsed, interval) = (self.open_for, self.interval());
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
        self.open_for = elapsed % interval;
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
            let (left, reason) = self.timer();
            if self.key_bytes >= self.threshold {
                self.due = Some(Reason::Volume);
            } else if left <= 0 {
                self.due = Some(reason);
            }
        }
        self.due
    }

    /// In how many milliseconds time alone will make a rotation due, and why.
    fn timer(&self) -> (i64, Reason) {
        let Config {
            max_age,
            stressed_age,
            ..
        } = self.config;
        let lived = i64::from(u32::try_from(self.age).unwrap_or(u32::MAX));
        let after = |life: u32| i64::from(life - self.jitter_of(life)) - lived;
        let age = (after(max_age), Reason::Age);

        let (wanted, reason) = if let Some(cause) = self.unanswered {
            // One broadcast flood alarms a whole fleet at once; jitter spreads the answers.
            let since_alarm = i64::from(self.open_for) + i64::from(self.detector.elevated_for());
            (
                i64::from(self.jitter_of(stressed_age) / 2) - since_alarm,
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
        let early = match self.hold_off {
            0 => wanted,
            hold_off => wanted.max(hold_off.into()),
        };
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
