//! The `policy` figures; `docs/reference/policy.md` gives the method.

mod congestion;
mod detection;
mod disturbances;
mod pair;
mod paper;
mod series;

use std::hint::black_box;

use bench::{Figures, least_ns};
use fa_kyber::{Config, Counts, Instant, Policy};

fn main() {
    let mut figures = Figures::default();
    let series = series::Series::all();
    detection::untouched(&mut figures, &series);
    detection::disturbed(&mut figures, &series);
    for percent in [0, 20, 50, 80] {
        congestion::measure(&mut figures, percent);
    }
    figures.set("rekey_bytes", congestion::rekey_bytes());
    figures.set(
        "sensor_state_bytes",
        size_of_val(&Policy::new(Config::BATTERY_SENSOR)) as f64,
    );
    cost(&mut figures);
    figures.print();
}

fn cost(figures: &mut Figures) {
    let sampler = |window: u16| {
        let mut policy = Policy::new(
            Config::DEFAULT
                .with_min_window(window / 2)
                .with_max_window(window),
        );
        let mut now = 0;
        move || {
            now += 1000;
            let counts = Counts::new()
                .with_key_bytes(1_000_000 + now % 7777)
                .with_crc_errors(now % 3);
            if policy
                .observe(Instant::from_millis(now), black_box(counts))
                .is_some()
            {
                policy.rotated(Instant::from_millis(now));
            }
        }
    };
    let mut policy = Policy::default();
    let mut record = || {
        black_box(
            black_box(&mut policy).count_bytes(black_box(Instant::from_millis(5)), black_box(64)),
        );
    };
    let ns = least_ns(
        20,
        20_000,
        &mut [&mut sampler(500), &mut sampler(50_000), &mut record],
    );
    figures.set("sample_ns", ns[0]);
    figures.set("sample_window_50000_vs_500", ns[1] / ns[0]);
    figures.set("record_ns", ns[2]);
}
