use super::{Config, STAGES, TIMEOUT};
use crate::wait::poll_until;
use crate::{Error, Registers, Wait};

const STATUS: usize = 0x00;
const DATA: usize = 0x04;
const CLEAR: usize = 0x08;
const CONTROL: usize = 0x0C;
const INTERVAL: usize = 0x10;
const BACKOFF: usize = 0x14;
const CUTOFF: usize = 0x18;
const FREQUENCY: usize = 0x1C;

const LEVEL: u32 = 0x7F;
const OVERFLOW: u32 = 1 << 8;
const ALARM: u32 = 1 << 9;
const RUNNING: u32 = 1 << 11;
const TESTING: u32 = 1 << 12;

const CLEAR_FIFO: u32 = 1 << 0;
const CLEAR_ALARM: u32 = 1 << 1;

const RUN: u32 = 1 << 0;
const ADAPTIVE: u32 = 1 << 1;
const SAMPLE_PATTERN: u32 = 1 << 2;
const SAMPLE_CONSTANT: u32 = 2 << 2;

const MEASURED: u32 = 1 << 31;
const FIFO_WORDS: u32 = 64;
const MAX_BACKOFF: u32 = 7;
/// The counter sees the ring divided by 32, for 2^14 clock cycles.
const CYCLES_PER_EDGE: u64 = (1 << 14) / 32;

pub(super) const fn page(index: usize) -> usize {
    0x100 * (index + 1)
}

/// One ring's raw tap.
#[derive(Debug)]
pub struct Ring<R> {
    pub(super) regs: R,
    index: usize,
    config: Config,
    /// As last set here. It outlives a reset of the core.
    backoff: u32,
    /// The pool's last read met an overflow.
    #[cfg(feature = "trng-pool")]
    pub(super) overflowed: bool,
}

impl<R: Registers> Ring<R> {
    pub(super) fn new(regs: R, index: usize, config: Config) -> Self {
        Self {
            regs,
            index,
            config,
            backoff: 0,
            #[cfg(feature = "trng-pool")]
            overflowed: false,
        }
    }

    /// The ring's length.
    pub fn stages(&self) -> u8 {
        STAGES[self.index]
    }

    /// Moves the samples that are ready to `bits`, the earliest in the top bit of the first byte,
    /// and returns how many bytes that was: a multiple of four, and often zero. The samples of
    /// successive calls are consecutive unless an error lies between them.
    ///
    /// # Errors
    /// - [`Error::Overflow`], once, when the samples before a gap have all been read.
    /// - [`Error::Alarm`] if the ring has stopped oscillating, has repeated a sample too often, or
    ///   runs at the frequency of another ring. The first two last until [`Trng::new`](super::Trng::new).
    /// - [`Error::Reset`] if the ring is stopped, as after a reset; [`restart`](Self::restart) it.
    /// - [`Error::NotFound`] if its status register is not this ring's.
    ///
    /// No samples are left in `bits`.
    pub fn read(&mut self, bits: &mut [u8]) -> Result<usize, Error> {
        let len = read_fifo(&self.regs, page(self.index), self.stages(), bits)?;
        if len > 0 && self.is_locked() {
            bits[..len].fill(0);
            return Err(Error::Alarm);
        }
        Ok(len)
    }

    /// Stops the ring and empties its FIFO. Stopping all four saves their power.
    pub fn stop(&mut self) {
        self.write(CONTROL, 0);
    }

    /// Stops the ring, empties its FIFO, and starts it again. An alarm stays.
    pub fn restart(&mut self) {
        self.stop();
        self.set_backoff(0);
        self.write(INTERVAL, self.config.interval.into());
        self.write(CUTOFF, self.config.cutoff.into());
        self.write(
            CONTROL,
            RUN | if self.config.adaptive { ADAPTIVE } else { 0 },
        );
    }

    /// Doubles the sampling interval. Returns `false` if it is already 128 times the configured one.
    pub fn slow_down(&mut self) -> bool {
        let before = self.current_backoff();
        self.set_backoff((before + 1).min(MAX_BACKOFF));
        before < MAX_BACKOFF
    }

    /// The present sampling interval, in clock cycles.
    pub fn interval(&self) -> u32 {
        u32::from(self.config.interval) << self.current_backoff()
    }

    /// The ring's frequency in hertz, given the core's clock; `None` for the first 2^14 cycles
    /// after a start. Rings of up to 16 times the clock are counted correctly.
    pub fn frequency(&self, clock_hz: u32) -> Option<u64> {
        let edges = self.edges(self.index)?;
        Some(u64::from(edges) * u64::from(clock_hz) / CYCLES_PER_EDGE)
    }

    fn edges(&self, index: usize) -> Option<u32> {
        let count = self.regs.read(page(index) + FREQUENCY);
        (count & MEASURED != 0).then_some(count & 0x3FFF)
    }

    /// Rings of different lengths agree to a count only if something has locked them together.
    fn is_locked(&self) -> bool {
        self.edges(self.index).is_some_and(|own| {
            let others = (0..STAGES.len()).filter(|&index| index != self.index);
            others
                .filter_map(|index| self.edges(index))
                .any(|other| own.abs_diff(other) <= 1)
        })
    }

    fn current_backoff(&self) -> u32 {
        self.backoff.max(self.register(BACKOFF) & MAX_BACKOFF)
    }

    /// Never shortens the interval.
    fn set_backoff(&mut self, at_least: u32) {
        self.backoff = self.current_backoff().max(at_least);
        self.write(BACKOFF, self.backoff);
    }

    /// A known pattern must come through the FIFO, and a constant must raise the alarm.
    pub(super) fn self_test(&mut self, wait: &mut impl Wait) -> Result<(), Error> {
        // The first bits of x^7 + x^6 + 1, from all ones.
        const PATTERN: [u32; 2] = [0xFE04_1851, 0xE459_D4FA];

        let mut run = |source: u32, until: u32| {
            self.write(CONTROL, 0);
            self.write(CLEAR, CLEAR_ALARM);
            self.write(CONTROL, RUN | source);
            poll_until(wait, TIMEOUT, || {
                Ok((self.register(STATUS) & until != 0).then_some(()))
            })
        };
        self.write(INTERVAL, 1);
        self.write(BACKOFF, 0);
        self.write(CUTOFF, 32);
        let passed = run(SAMPLE_PATTERN, LEVEL & !1).is_ok()
            && PATTERN.map(|_| self.register(DATA)) == PATTERN
            && self.register(STATUS) & ALARM == 0
            && run(SAMPLE_CONSTANT, ALARM).is_ok();
        self.stop();
        self.write(CLEAR, CLEAR_ALARM);
        if passed { Ok(()) } else { Err(Error::SelfTest) }
    }

    fn register(&self, offset: usize) -> u32 {
        self.regs.read(page(self.index) + offset)
    }

    fn write(&self, offset: usize, value: u32) {
        self.regs.write(page(self.index) + offset, value);
    }
}

/// Drains the FIFO of the page whose status register bears this `mark`.
pub(super) fn read_fifo(
    regs: &impl Registers,
    page: usize,
    mark: u8,
    bits: &mut [u8],
) -> Result<usize, Error> {
    let status = || match regs.read(page + STATUS) {
        status if status >> 24 != u32::from(mark) || status & LEVEL > FIFO_WORDS => {
            Err(Error::NotFound)
        }
        status if status & ALARM != 0 => Err(Error::Alarm),
        status if status & (RUNNING | TESTING) != RUNNING => Err(Error::Reset),
        status => Ok(status),
    };
    let before = status()?;
    if before & (LEVEL | OVERFLOW) == OVERFLOW {
        regs.write(page + CLEAR, CLEAR_FIFO);
        return Err(Error::Overflow);
    }
    let words = bits.as_chunks_mut::<4>().0;
    let count = words.len().min((before & LEVEL) as usize);
    let words = &mut words[..count];
    if !words.is_empty() {
        words.fill_with(|| regs.read(page + DATA).to_be_bytes());
        // An alarm or a reset in the meantime emptied the FIFO, and the later words are not samples.
        status().inspect_err(|_| words.fill([0; 4]))?;
    }
    Ok(4 * count)
}
