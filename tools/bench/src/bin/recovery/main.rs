//! The `recovery` figures, all in virtual time. `docs/reference/recovery.md` gives the method.
//!
//! Arguments choose some of the scenarios by name, and `--seeds=N` shortens a run.

mod narrow;
mod pair;
mod restart;

use std::process::ExitCode;

use bench::Figures;

type Scenario = (&'static str, fn(Seeds, &mut Figures));

const SCENARIOS: [Scenario; 7] = [
    ("gap", restart::sender),
    ("sleeper", restart::sleeper),
    ("idle", restart::listener),
    ("loss", narrow::rekey_at_heavy_loss),
    ("frames", narrow::small_frames),
    ("lora", narrow::lora_handshakes),
    ("upkeep", narrow::lora_upkeep),
];

/// How many runs each figure is taken over.
#[derive(Clone, Copy)]
struct Seeds(u64);

/// One result for each seed, in order of size.
struct Spread(Vec<f64>);

impl Seeds {
    fn run(self, once: impl FnMut(u64) -> f64) -> Spread {
        Spread::of((0..self.0).map(once))
    }
}

impl Spread {
    fn of(results: impl Iterator<Item = f64>) -> Self {
        let mut results: Vec<_> = results.collect();
        results.sort_by(f64::total_cmp);
        Self(results)
    }

    /// By the nearest rank.
    fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }

    /// Publishes the 99th percentile under `key`, and the median and the worst beside it.
    fn publish(&self, key: &str, figures: &mut Figures) {
        figures.set(key, self.percentile(99));
        figures.set(format!("{key}_median"), self.percentile(50));
        figures.set(format!("{key}_worst"), self.percentile(100));
    }
}

fn main() -> ExitCode {
    let (mut seeds, mut chosen) = (Seeds(200), Vec::new());
    for argument in std::env::args().skip(1) {
        let count = argument.strip_prefix("--seeds=").map(str::parse);
        match (count, SCENARIOS.iter().find(|it| it.0 == argument)) {
            (Some(Ok(count @ 1..)), _) => seeds = Seeds(count),
            (_, Some(&scenario)) => chosen.push(scenario),
            _ => {
                let names = SCENARIOS.map(|it| it.0).join("|");
                eprintln!("usage: recovery [--seeds=N] [{names}]...");
                return ExitCode::from(2);
            }
        }
    }
    let mut figures = Figures::default();
    for (name, scenario) in if chosen.is_empty() {
        &SCENARIOS
    } else {
        &chosen[..]
    } {
        eprintln!("running `{name}`");
        scenario(seeds, &mut figures);
    }
    figures.print();
    ExitCode::SUCCESS
}
