//! Runs the schemes in turn, and sums up their times.

use anyhow::{Context, Result, ensure};
use cpu_time::ThreadTime;
use rand_core::{Rng, SeedableRng};

use crate::memory::{self, Usage};
use crate::schemes::{Random, Scheme, Sizes};

pub const OPERATIONS: [&str; 3] = ["generate", "encapsulate", "decapsulate"];

/// Runs of one scheme before the next has its turn. Turns spread a change of clock speed, as when a
/// board throttles, over all schemes; their length keeps the caches warm.
const TURN: u32 = 50;

/// One scheme's figures.
pub struct Row {
    pub key: &'static str,
    pub label: &'static str,
    /// In the order of [`OPERATIONS`].
    pub times: [Time; 3],
    pub sizes: Sizes,
    /// The private key's own bytes, and those that it holds on the heap.
    pub key_in_memory: usize,
    /// Of the operation that needs the most stack and heap together.
    pub peak: Usage,
}

/// In microseconds of CPU time.
#[derive(Clone, Copy)]
pub struct Time {
    pub runs: usize,
    pub mean: f64,
    /// The sample standard deviation; 0 for a single run.
    pub deviation: f64,
}

impl Time {
    fn of(samples: &[f64]) -> Self {
        let runs = samples.len();
        let mean = samples.iter().sum::<f64>() / runs as f64;
        let squares: f64 = samples.iter().map(|time| (time - mean).powi(2)).sum();
        Self {
            runs,
            mean,
            deviation: (squares / (runs.max(2) - 1) as f64).sqrt(),
        }
    }
}

pub fn run(mut contenders: Vec<Box<dyn Contender>>, runs: u32) -> Result<Vec<Row>> {
    // Each run of the program tries the same keys, which steadies RSA's search for primes.
    let rng = &mut Random::seed_from_u64(0);
    for contender in &mut contenders {
        contender.warm_up(rng)?;
    }
    for done in (0..runs).step_by(TURN as usize) {
        eprint!("\r{done} of {runs} runs");
        for contender in &mut contenders {
            contender.time(rng, TURN.min(runs - done))?;
        }
    }
    eprintln!("\r{runs} of {runs} runs");
    contenders.iter_mut().map(|it| it.finish()).collect()
}

/// A scheme under measurement.
pub trait Contender {
    /// One run that does not count, since some schemes build tables on first use.
    fn warm_up(&mut self, rng: &mut Random) -> Result<()>;
    fn time(&mut self, rng: &mut Random, runs: u32) -> Result<()>;
    /// Measures memory, and sums up.
    fn finish(&mut self) -> Result<Row>;
}

pub fn contender(
    key: &'static str,
    label: &'static str,
    scheme: impl Scheme + 'static,
) -> Box<dyn Contender> {
    Box::new(Bench {
        key,
        label,
        public: vec![0; scheme.sizes().public_key],
        ciphertext: vec![0; scheme.sizes().ciphertext],
        scheme,
        samples: Default::default(),
    })
}

struct Bench<S> {
    key: &'static str,
    label: &'static str,
    scheme: S,
    public: Vec<u8>,
    ciphertext: Vec<u8>,
    samples: [Vec<f64>; 3],
}

impl<S: Scheme> Contender for Bench<S> {
    fn warm_up(&mut self, rng: &mut Random) -> Result<()> {
        self.time(rng, 1)?;
        self.samples = Default::default();
        Ok(())
    }

    fn time(&mut self, rng: &mut Random, runs: u32) -> Result<()> {
        let (scheme, public, out) = (&mut self.scheme, &mut self.public, &mut self.ciphertext);
        let [generating, sending, receiving] = &mut self.samples;
        for done in (0..runs).step_by(S::RUNS_PER_KEY as usize) {
            let key = timed(generating, || scheme.generate(rng, public)).context(self.label)?;
            for _ in 0..S::RUNS_PER_KEY.min(runs - done) {
                let sent = timed(sending, || scheme.encapsulate(rng, public, out));
                let received = timed(receiving, || scheme.decapsulate(rng, &key, public, out));
                let agree = sent.context(self.label)? == received.context(self.label)?;
                ensure!(agree, "{}: the two ends' secrets differ", self.label);
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Row> {
        // This fills the generator's buffer, so that its stack is charged to no scheme but RSA.
        let rng = &mut Random::seed_from_u64(1);
        rng.next_u32();
        let (scheme, public, out) = (&mut self.scheme, &mut self.public, &mut self.ciphertext);
        let (key, generating) = memory::measure(|| scheme.generate(rng, public))?;
        let (_, sending) = memory::measure(|| scheme.encapsulate(rng, public, out))?;
        let (_, receiving) = memory::measure(|| scheme.decapsulate(rng, &key, public, out))?;
        let greater = |a: Usage, b: Usage| std::cmp::max_by_key(a, b, Usage::total);
        Ok(Row {
            key: self.key,
            label: self.label,
            times: self.samples.each_ref().map(|samples| Time::of(samples)),
            sizes: scheme.sizes(),
            key_in_memory: size_of::<S::Key>() + generating.kept,
            peak: greater(generating, greater(sending, receiving)),
        })
    }
}

fn timed<T>(samples: &mut Vec<f64>, operation: impl FnOnce() -> T) -> T {
    let start = ThreadTime::now();
    let result = std::hint::black_box(operation());
    samples.push(start.elapsed().as_secs_f64() * 1e6);
    result
}

#[cfg(test)]
mod tests {
    use super::Time;

    #[test]
    fn the_deviation_is_the_samples() {
        let time = Time::of(&[1.0, 4.0, 7.0]);
        assert_eq!((time.runs, time.mean, time.deviation), (3, 4.0, 3.0));
        assert_eq!(Time::of(&[5.0]).deviation, 0.0);
    }
}
