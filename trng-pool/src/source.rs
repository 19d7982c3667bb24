//! One noise source under test.

use core::fmt;

use zeroize::{Zeroize, Zeroizing};

use crate::health::{Alarm, Level, Monitor, State, Status, Test, Watermark};
use crate::{Claim, Error, NoiseError};

/// The most bytes asked of a driver at once: one window of packed bits.
pub(crate) const READ_LEN: usize = 128;
/// Transient faults without a finished window between them, before a call gives up.
const FAULT_LIMIT: u8 = 8;
const DEFAULT_PATIENCE: u32 = 100_000;
/// Windows for the estimate to show the effect of one slowdown before the next.
const SETTLING_WINDOWS: u8 = 16;

/// A driver of raw noise.
pub trait Noise {
    /// Writes consecutive samples to the start of `samples`, and returns how many bytes it wrote.
    ///
    /// Return `Ok(0)` when none is ready; the source asks again, up to its
    /// [patience](Source::with_patience). A driver may block instead, if it bounds its own wait.
    /// `samples` holds 1 to 128 bytes. A pool asks a driver that delivers whole 32-bit words only
    /// for whole words.
    ///
    /// # Errors
    /// See [`NoiseError`].
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError>;

    /// Restarts the source: after a transient fault, and before each row of a restart capture.
    fn restart(&mut self) {}

    /// Samples more slowly from now on, best at half the rate, so that more jitter gathers in each
    /// sample. Returns `false` if it cannot. Called when the online estimate falls below the claim.
    fn slow_down(&mut self) -> bool {
        false
    }
}

impl<N: Noise + ?Sized> Noise for &mut N {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        (**self).read(samples)
    }

    fn restart(&mut self) {
        (**self).restart();
    }

    fn slow_down(&mut self) -> bool {
        (**self).slow_down()
    }
}

/// A noise driver with its claim, health tests and credit.
///
/// Give it to a [`Pool`](crate::Pool), or take tested samples from it with
/// [`read_tested`](Self::read_tested). Nothing revives a source that has failed for good.
pub struct Source<N: ?Sized> {
    pub(crate) monitor: Monitor,
    /// Millibits earned since the last seed.
    pub(crate) credit: u32,
    pub(crate) credited: bool,
    /// Part of this window went into an earlier seed, so that the window may earn nothing.
    spent: bool,
    /// The most hits that another source's window scored on this one.
    pub(crate) cross_hits: u16,
    /// Zero for a source that the pool cannot read.
    patience: u32,
    empty_reads: u32,
    faults: u8,
    slowdowns: u8,
    settling: u8,
    refused_to_slow: bool,
    noise: N,
}

/// What one turn at a source came to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Samples,
    Nothing,
    Fault,
}

impl<N: Noise> Source<N> {
    /// A source whose samples earn what `claim` says.
    pub const fn new(noise: N, claim: Claim) -> Self {
        Self {
            monitor: Monitor::new(claim),
            credit: 0,
            credited: true,
            spent: false,
            cross_hits: 0,
            patience: DEFAULT_PATIENCE,
            empty_reads: 0,
            faults: 0,
            slowdowns: 0,
            settling: 0,
            refused_to_slow: false,
            noise,
        }
    }

    /// Sets how many reads in a row may find nothing before a call gives [`Error::Stalled`]. The
    /// default is 100,000. With 0 the driver is never read.
    #[must_use]
    pub const fn with_patience(mut self, reads: u32) -> Self {
        self.patience = reads;
        self
    }

    /// Makes the source one that is tested and mixed in but earns nothing. Its failure never stops
    /// a pool.
    #[must_use]
    pub const fn uncredited(mut self) -> Self {
        self.credited = false;
        self
    }

    /// Gives the driver back.
    pub fn into_noise(self) -> N {
        self.noise
    }
}

impl<N: Noise + ?Sized> Source<N> {
    /// The driver.
    pub fn noise(&self) -> &N {
        &self.noise
    }

    /// The driver, say to power it down between seeds.
    pub fn noise_mut(&mut self) -> &mut N {
        &mut self.noise
    }

    /// The claim that it is tested against.
    pub fn claim(&self) -> &Claim {
        self.monitor.claim()
    }

    /// Its state and counters.
    pub fn status(&self) -> Status {
        let status = self.monitor.status();
        Status {
            millibits: if self.credited { status.millibits } else { 0 },
            credit: self.credit / 1000,
            slowdowns: self.slowdowns,
            ..status
        }
    }

    /// How near `test` has come to its limit; `None` where [`Claim::cutoff`] is.
    pub fn watermark(&self, test: Test) -> Option<Watermark> {
        self.monitor.watermark(test)
    }

    /// Starts the watermarks afresh, say after reporting them.
    pub fn clear_watermarks(&mut self) {
        self.monitor.clear_watermarks();
    }

    /// Fills `out` with unconditioned samples, all from windows that passed after start-up. They
    /// hold only the entropy that is claimed for them.
    ///
    /// Every call reads new windows and drops what it does not need of the last, so that no sample
    /// is stale, given twice or also credited to a pool.
    ///
    /// # Errors
    /// The source stalled or failed; `out` is then all zeros.
    pub fn read_tested(&mut self, out: &mut [u8]) -> Result<(), Error> {
        self.begin_window();
        let window = self.claim().window_bytes();
        let result = self.monitor.failure().map_or(Ok(()), Err).and_then(|()| {
            out.chunks_mut(window)
                .try_for_each(|part| self.read_window(part))
        });
        if result.is_err() {
            out.zeroize();
            // A pool that finished this window would be credited for samples that it never saw.
            self.begin_window();
            self.renew_patience();
        }
        result
    }

    fn read_window(&mut self, out: &mut [u8]) -> Result<(), Error> {
        loop {
            let mut rest = out.iter_mut().skip(self.monitor.filled());
            self.take_turn(&mut |piece| {
                piece
                    .iter()
                    .zip(&mut rest)
                    .for_each(|(&from, to)| *to = from)
            });
            if self.monitor.room() == 0 && self.close_window() > 0 {
                return Ok(());
            }
            if let Some(why) = self.obstacle() {
                return Err(why);
            }
        }
    }

    /// The raw tap: fills `out` with consecutive, untested samples for an assessment. They never
    /// reach a pool, and a failed source can still be captured.
    ///
    /// # Errors
    /// The source stalled, or reported a fault and so broke the sequence.
    pub fn capture(&mut self, mut out: &mut [u8]) -> Result<(), Error> {
        self.begin_window();
        let mut buffer = Zeroizing::new([0; READ_LEN]);
        let mut empty_reads = 0;
        while !out.is_empty() {
            if empty_reads >= self.patience {
                return Err(Error::Stalled);
            }
            // Whole words, which every driver can deliver.
            let asked = &mut buffer[..out.len().next_multiple_of(4).min(READ_LEN)];
            let len = match self.noise.read(asked) {
                Ok(len) if len <= asked.len() => len.min(out.len()),
                Err(NoiseError::Permanent) => {
                    self.note_fault(NoiseError::Permanent);
                    return Err(Error::DeviceFailed);
                }
                _ => {
                    self.noise.restart();
                    return Err(Error::Device);
                }
            };
            empty_reads = if len == 0 { empty_reads + 1 } else { 0 };
            let (filled, rest) = out.split_at_mut(len);
            filled.copy_from_slice(&asked[..len]);
            out = rest;
        }
        Ok(())
    }

    /// One row of SP 800-90B 3.1.4's restart data: [`Noise::restart`], then [`Self::capture`]. The
    /// standard asks for 1000 rows of 1000 samples, each after a restart like one in real use.
    ///
    /// # Errors
    /// As for [`Self::capture`].
    pub fn capture_restart(&mut self, row: &mut [u8]) -> Result<(), Error> {
        self.noise.restart();
        self.repeat_start_up();
        self.capture(row)
    }

    /// Reads until the window is full or the driver has no more, passing the samples to `sink`.
    pub(crate) fn take_turn(&mut self, sink: &mut dyn FnMut(&[u8])) -> Turn {
        let mut turn = Turn::Nothing;
        let mut buffer = [0; READ_LEN];
        let mut touched = 0;
        while self.patience > 0 && self.monitor.failure().is_none() && self.monitor.room() > 0 {
            let asked = &mut buffer[..self.monitor.room().min(READ_LEN)];
            touched = touched.max(asked.len());
            let read = self.noise.read(asked);
            match read.and_then(|len| asked.get(..len).ok_or(NoiseError::Transient)) {
                Ok([]) => {
                    self.empty_reads = self.empty_reads.saturating_add(1);
                    break;
                }
                Ok(piece) => {
                    sink(piece);
                    self.push(piece);
                    turn = Turn::Samples;
                }
                Err(fault) => {
                    self.note_fault(fault);
                    turn = Turn::Fault;
                    break;
                }
            }
        }
        buffer[..touched].zeroize();
        turn
    }

    /// Tests no more than the window has room for.
    pub(crate) fn push(&mut self, piece: &[u8]) {
        self.empty_reads = 0;
        self.monitor.push(piece);
        if self.monitor.failure().is_some() {
            self.credit = 0;
        }
    }

    pub(crate) fn note_fault(&mut self, fault: NoiseError) {
        self.begin_window();
        match fault {
            NoiseError::Transient => {
                self.faults = self.faults.saturating_add(1);
                self.noise.restart();
            }
            NoiseError::Permanent => {
                self.monitor.fail(Error::DeviceFailed);
                self.credit = 0;
            }
        }
    }

    /// Judges the full window and returns its worth in millibits.
    pub(crate) fn close_window(&mut self) -> u32 {
        let verdict = self.monitor.close(self.cross_hits);
        let spent = core::mem::take(&mut self.spent);
        (self.cross_hits, self.faults) = (0, 0);

        self.adapt();

        // After an alarm nothing is kept: the fault may have begun before the window that showed it.
        match verdict {
            Ok(millibits) if self.monitor.failure().is_none() => millibits * u32::from(!spent),
            _ => {
                self.credit = 0;
                0
            }
        }
    }

    /// The adaptive sampler. A source that stays below its claim and cannot slow down is shut out:
    /// the estimate only bounds its entropy from above, so no lower credit is known to be safe.
    fn adapt(&mut self) {
        self.settling = self.settling.saturating_sub(1);
        if self.settling > 0 || self.monitor.failure().is_some() {
            return;
        }
        let refused_before = core::mem::take(&mut self.refused_to_slow);
        if self.monitor.is_fading() {
            self.settling = SETTLING_WINDOWS;
            self.refused_to_slow = !self.noise.slow_down();
            if !self.refused_to_slow {
                self.slowdowns = self.slowdowns.saturating_add(1);
            } else if refused_before {
                self.monitor.raise(Alarm {
                    test: Test::Estimate,
                    level: Level::Permanent,
                });
            }
        }
    }

    /// Judges the full window, whose samples a pool has absorbed, and books its credit.
    pub(crate) fn credit_window(&mut self) {
        let millibits = self.close_window();
        if self.credited {
            self.credit = self.credit.saturating_add(millibits);
        }
    }

    /// Everything absorbed so far has gone into a seed.
    pub(crate) fn spend(&mut self) {
        self.credit = 0;
        self.spent = self.monitor.filled() > 0;
    }

    /// Drops the unfinished window, but not an alarm in it: a source that sticks and then reports
    /// a fault must not escape its tests.
    pub(crate) fn begin_window(&mut self) {
        if let Some(alarm) = self.monitor.pending_alarm() {
            self.monitor.raise(alarm);
            self.credit = 0;
        }
        self.monitor.begin_window();
        (self.spent, self.cross_hits) = (false, 0);
    }

    pub(crate) fn repeat_start_up(&mut self) {
        self.begin_window();
        self.monitor.repeat_start_up();
        self.credit = 0;
    }

    /// Why waiting for this source is of no use, if so.
    pub(crate) fn obstacle(&self) -> Option<Error> {
        match self.monitor.state() {
            State::Failed(why) => Some(why),
            _ if self.faults >= FAULT_LIMIT => Some(Error::Device),
            _ if self.patience == 0 => Some(Error::NeedsEntropy),
            _ if self.empty_reads >= self.patience => Some(Error::Stalled),
            _ => None,
        }
    }

    pub(crate) fn renew_patience(&mut self) {
        (self.empty_reads, self.faults) = (0, 0);
    }
}

impl<N: Noise + ?Sized> fmt::Debug for Source<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}
