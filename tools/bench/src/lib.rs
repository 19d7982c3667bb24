//! The timing method that every group shares.

use std::collections::BTreeMap;

use cpu_time::ThreadTime;

/// What a program prints for `cargo xtask figures`.
#[derive(Default)]
pub struct Figures(BTreeMap<String, f64>);

impl Figures {
    pub fn set(&mut self, key: impl Into<String>, value: f64) {
        let key = key.into();
        assert!(value.is_finite(), "{key} is {value}");
        self.0.insert(key, value);
    }

    pub fn get(&self, key: &str) -> Option<f64> {
        self.0.get(key).copied()
    }

    pub fn print(&self) {
        println!("{}", serde_json::json!(self.0));
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// What several cases measured in each of some rounds. A round runs every case in turn, so that a
/// change of clock speed or a busy neighbour touches all cases alike.
pub struct Rounds(pub Vec<Vec<f64>>);

impl Rounds {
    /// The thread's CPU time for one call of each case, in nanoseconds, over `calls` calls a round.
    pub fn cpu_ns(rounds: u32, calls: u32, cases: &mut [&mut dyn FnMut()]) -> Self {
        let time = |case: &mut &mut dyn FnMut()| {
            let start = ThreadTime::now();
            (0..calls).for_each(|_| case());
            start.elapsed().as_nanos() as f64 / f64::from(calls)
        };
        Self(
            (0..rounds)
                .map(|_| cases.iter_mut().map(time).collect())
                .collect(),
        )
    }

    pub fn median(&self, case: usize) -> f64 {
        median(self.0.iter().map(|round| round[case]).collect())
    }

    /// The median of the rounds' own ratios.
    pub fn ratio(&self, case: usize, to: usize) -> f64 {
        median(self.0.iter().map(|round| round[case] / round[to]).collect())
    }
}

/// The least of each case's [`Rounds::cpu_ns`], which discards the disturbed rounds.
pub fn least_ns(rounds: u32, calls: u32, cases: &mut [&mut dyn FnMut()]) -> Vec<f64> {
    let Rounds(rounds) = Rounds::cpu_ns(rounds, calls, cases);
    let least = |case: usize| (rounds.iter()).fold(f64::INFINITY, |least, it| least.min(it[case]));
    (0..cases.len()).map(least).collect()
}
