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

/// The least CPU time of one call of each case, in nanoseconds.
///
/// Each round runs every case `calls` times in turn, so that a change of clock speed or a busy
/// neighbour touches all cases alike; the minimum over the rounds discards the disturbed ones.
pub fn least_ns(rounds: u32, calls: u32, cases: &mut [&mut dyn FnMut()]) -> Vec<f64> {
    let mut least = vec![f64::INFINITY; cases.len()];
    for _ in 0..rounds {
        for (case, least) in cases.iter_mut().zip(&mut least) {
            let start = ThreadTime::now();
            (0..calls).for_each(|_| case());
            *least = least.min(start.elapsed().as_nanos() as f64 / f64::from(calls));
        }
    }
    least
}
