//! All tests of one source, window by window, and the policy that turns alarms into a state.

use super::estimator::Estimator;
use super::lags::{Hits, Lags};
use super::repeats::Repeats;
use super::{Alarm, Level, StandardTests, State, Status, Test, Watermark, worse};
use crate::{Claim, Error, Format};

/// A failed window adds this to the debt and a passed one repays 1, so that a source cannot live on
/// by passing now and then.
const DEBT_PER_ALARM: u8 = 16;
const DEBT_LIMIT: u8 = 3 * DEBT_PER_ALARM;

pub(crate) struct Monitor {
    standard: StandardTests,
    lags: Lags,
    lag_tests: Option<&'static LagTests>,
    repeats: Repeats,
    estimator: Estimator,
    peaks: Peaks,
    /// Bytes of this window so far, and its gravest alarm.
    filled: u16,
    alarm: Option<Alarm>,
    /// Windows still to pass before any earns credit.
    start_up: u8,
    debt: u8,
    failure: Option<Error>,
    windows: u32,
    alarms: u16,
    last_alarm: Option<Alarm>,
}

/// The lag tests and the estimator. Only a `const fn` names them, so that a program whose claims
/// are all constant and whitened does not link them.
struct LagTests {
    push: fn(&mut Lags, Format, usize, &[u8]),
    close: fn(&Lags, &mut Estimator) -> Option<Hits>,
}

static LAG_TESTS: LagTests = LagTests {
    push: Lags::push,
    close: |lags, estimator| {
        let hits = lags.hits()?;
        if let Lags::Bits(window) = lags {
            estimator.update(window, hits.best);
        }
        Some(hits)
    },
};

struct Peaks {
    transitions: u16,
    lag: u16,
    cross: u16,
    word: u16,
}

impl Peaks {
    const NONE: Self = Self {
        transitions: 0,
        lag: 0,
        cross: 0,
        word: 0,
    };
}

/// SP 800-90B 4.3: the start-up test covers at least 1024 consecutive samples.
const fn start_up_windows(claim: &Claim) -> u8 {
    if claim.format().is_binary() { 1 } else { 2 }
}

impl Monitor {
    pub(crate) const fn new(claim: Claim) -> Self {
        Self {
            standard: StandardTests::new(claim),
            lags: Lags::new(claim.format()),
            lag_tests: match claim.format() {
                Format::Whitened => None,
                _ => Some(&LAG_TESTS),
            },
            repeats: Repeats::new(),
            estimator: Estimator::new(&claim),
            peaks: Peaks::NONE,
            filled: 0,
            alarm: None,
            start_up: start_up_windows(&claim),
            debt: 0,
            failure: None,
            windows: 0,
            alarms: 0,
            last_alarm: None,
        }
    }

    pub(crate) const fn claim(&self) -> &Claim {
        &self.standard.claim
    }

    pub(crate) fn filled(&self) -> usize {
        self.filled.into()
    }

    /// The bytes that this window still lacks.
    pub(crate) fn room(&self) -> usize {
        self.claim().window_bytes() - self.filled()
    }

    /// Tests at most [`Self::room`] bytes.
    pub(crate) fn push(&mut self, piece: &[u8]) {
        let (claim, position) = (&self.standard.claim, self.filled());
        if let Some(tests) = self.lag_tests {
            (tests.push)(&mut self.lags, claim.format(), position, piece);
        }
        self.repeats.push(claim, position, piece);
        self.filled += piece.len() as u16;
        self.alarm = worse(self.alarm, self.standard.feed(piece));
        // A total failure does not wait for the end of its window.
        if let Some(
            alarm @ Alarm {
                level: Level::Permanent,
                ..
            },
        ) = self.alarm
        {
            self.raise(alarm);
        }
    }

    /// The hits of guessing one full window from the other, if both hold bits.
    pub(crate) fn cross_hits(&self, other: &Self) -> Option<u16> {
        match (&self.lags, &other.lags) {
            (Lags::Bits(ours), Lags::Bits(theirs)) if self.room() == 0 && other.room() == 0 => {
                Some(ours.cross(theirs))
            }
            _ => None,
        }
    }

    /// Judges the full window, and returns the millibits that it earned: none during start-up.
    /// `cross_hits` is the most that another source's window predicted of it.
    pub(crate) fn close(&mut self, cross_hits: u16) -> Result<u32, Alarm> {
        let claim = *self.claim();
        let mut alarm = self.alarm;
        let mut judge = |test, count: u16, peak: &mut u16| {
            *peak = count.max(*peak);
            alarm = worse(
                alarm,
                claim
                    .cutoff(test)
                    .and_then(|cutoff| cutoff.judge(test, count)),
            );
        };
        if let Some(tests) = self.lag_tests
            && let Some(hits) = (tests.close)(&self.lags, &mut self.estimator)
        {
            judge(
                Test::Transitions,
                hits.neighbour,
                &mut self.peaks.transitions,
            );
            judge(Test::Lag, hits.farther, &mut self.peaks.lag);
        }
        judge(Test::CrossCorrelation, cross_hits, &mut self.peaks.cross);
        judge(
            Test::RepeatedWord,
            self.repeats.longest_stale_run(),
            &mut self.peaks.word,
        );
        alarm = worse(alarm, self.repeats.judge_buffers(&claim));
        // This floor also bounds the windows that one seed can take.
        let millibits = self.millibits();
        if 2 * millibits < claim.millibits() {
            alarm = worse(
                alarm,
                Some(Alarm {
                    test: Test::Estimate,
                    level: Level::Intermittent,
                }),
            );
        }

        self.windows = self.windows.wrapping_add(1);
        self.begin_window();
        if let Some(alarm) = alarm {
            return Err(self.raise(alarm));
        }
        self.debt = self.debt.saturating_sub(1);
        if self.start_up > 0 {
            self.start_up -= 1;
            return Ok(0);
        }
        Ok(u32::from(claim.window()) * u32::from(millibits))
    }

    /// An intermittent alarm that waits for the end of its window.
    pub(crate) fn pending_alarm(&self) -> Option<Alarm> {
        self.alarm
    }

    pub(crate) fn raise(&mut self, mut alarm: Alarm) -> Alarm {
        self.debt = self.debt.saturating_add(DEBT_PER_ALARM);
        if self.debt > DEBT_LIMIT {
            alarm.level = Level::Permanent;
        }
        self.alarms = self.alarms.saturating_add(1);
        self.last_alarm = Some(alarm);
        self.repeat_start_up();
        if alarm.level == Level::Permanent {
            self.fail(Error::Health(alarm.test));
        }
        alarm
    }

    pub(crate) fn fail(&mut self, why: Error) {
        self.failure.get_or_insert(why);
        self.begin_window();
    }

    pub(crate) fn repeat_start_up(&mut self) {
        self.start_up = start_up_windows(self.claim());
        self.begin_window();
    }

    /// Forgets the unfinished window.
    pub(crate) fn begin_window(&mut self) {
        // The start-up samples must be consecutive.
        if self.start_up > 0 && self.filled > 0 && self.room() > 0 {
            self.start_up = start_up_windows(self.claim());
        }
        self.standard.begin_window();
        self.lags.wipe();
        self.repeats.begin_window();
        (self.filled, self.alarm) = (0, None);
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.failure
    }

    pub(crate) fn state(&self) -> State {
        match self.failure {
            Some(why) => State::Failed(why),
            None if self.start_up > 0 => State::StartUp,
            None => State::Healthy,
        }
    }

    /// Whether the estimate says that the source should be sampled more slowly.
    pub(crate) fn is_fading(&self) -> bool {
        self.estimator.is_below(self.claim()) || 2 * self.millibits() < self.claim().millibits()
    }

    fn estimate(&self) -> Option<u16> {
        self.claim()
            .format()
            .is_binary()
            .then(|| self.estimator.millibits())
    }

    fn millibits(&self) -> u16 {
        self.estimate()
            .unwrap_or(u16::MAX)
            .min(self.claim().millibits())
    }

    /// The status, but for the fields that the source keeps.
    pub(crate) fn status(&self) -> Status {
        Status {
            state: self.state(),
            windows: self.windows,
            alarms: self.alarms,
            last_alarm: self.last_alarm,
            millibits: self.millibits(),
            estimate: self.estimate(),
            credit: 0,
            slowdowns: 0,
        }
    }

    pub(crate) fn watermark(&self, test: Test) -> Option<Watermark> {
        let peak = match test {
            Test::RepetitionCount => self.standard.peak_run,
            Test::AdaptiveProportion => self.standard.peak_count,
            Test::Transitions => self.peaks.transitions,
            Test::Lag => self.peaks.lag,
            Test::CrossCorrelation => self.peaks.cross,
            Test::RepeatedWord => self.peaks.word,
            Test::RepeatedBuffer | Test::Estimate => return None,
        };
        Some(Watermark {
            peak,
            cutoff: self.claim().cutoff(test)?,
        })
    }

    pub(crate) fn clear_watermarks(&mut self) {
        (self.standard.peak_run, self.standard.peak_count) = (0, 0);
        self.peaks = Peaks::NONE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_full_windows_are_compared() {
        let filled = |len| {
            let mut monitor = Monitor::new(Claim::packed_bits(100));
            monitor.push(&[0x55; 128][..len]);
            monitor
        };
        for (ours, theirs) in [(128, 128), (128, 127), (127, 128)] {
            let hits = filled(ours).cross_hits(&filled(theirs));
            assert_eq!(hits.is_some(), ours == theirs);
        }
    }
}
