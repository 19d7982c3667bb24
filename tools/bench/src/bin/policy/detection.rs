//! The disturbances, across the real channel; and false alarms on the untouched series.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bench::Figures;
use fa_kyber::{Config, Counts, Instant, Policy};
use hybrid_kem::DropReason;
use hybrid_kem::sim::{Faults, address};

use crate::disturbances::{self, Disturbance, HONEST_FAULTS, HONEST_RECORDS, Kind, SAMPLES};
use crate::pair::{self, Pair, RECEIVER, SENDER};
use crate::paper::Rule;
use crate::series::Series;

/// The prefixes of the figures for our policy, the paper's rule, and the paper's rule as printed.
const DETECTORS: [&str; 3] = ["", "paper_", "paper_literal_"];

/// For each detector, the samples at which it raised an alarm; and last, those at which our
/// policy raised an alarm or escalated one.
type Alarms = [Vec<usize>; 4];

fn config(series: &Series) -> Config {
    Config::DEFAULT.with_sample_interval(Duration::from_secs(series.step))
}

pub fn untouched(figures: &mut Figures, all: &[Series]) {
    for (detector, prefix) in DETECTORS.into_iter().enumerate() {
        let (mut false_alarms, mut found) = (0, 0);
        for series in all {
            let (mut policy, mut rule) = (Policy::new(config(series)), Rule::new(detector == 2));
            let mut raises = |&(time, bytes): &(u64, u64)| {
                let before = policy.alarms();
                policy.observe(
                    Instant::from_millis(time * 1000),
                    Counts::new().with_key_bytes(bytes),
                );
                if detector == 0 {
                    policy.alarms() != before
                } else {
                    rule.judge(bytes as f64)
                }
            };
            let alarms: Vec<_> = series
                .rows
                .iter()
                .filter(|row| raises(row))
                .map(|row| row.0)
                .collect();
            let windows = || series.windows.iter();
            let outside = alarms
                .iter()
                .filter(|time| !windows().any(|window| window.contains(time)))
                .count();
            figures.set(
                format!("{prefix}false_alarms_{}", series.name),
                outside as f64,
            );
            false_alarms += outside;
            found += windows()
                .filter(|window| alarms.iter().any(|time| window.contains(time)))
                .count();
        }
        figures.set(format!("{prefix}false_alarms"), false_alarms as f64);
        figures.set(format!("{prefix}windows_found"), found as f64);
    }
}

pub fn disturbed(figures: &mut Figures, all: &[Series]) {
    let calm: Vec<_> = all.iter().map(|series| run(series, None)).collect();
    let lengths: Vec<_> = all.iter().map(|series| series.rows.len()).collect();
    let disturbances = disturbances::all(&lengths);
    let runs: Vec<_> = disturbances
        .iter()
        .map(|case| (case, run(&all[case.series], Some(case))))
        .collect();

    for (detector, prefix) in DETECTORS.into_iter().enumerate() {
        let delay = |run: &(&Disturbance, Alarms)| first_new(run, &calm, detector);
        let rate = |keep: &dyn Fn(&Disturbance) -> bool| {
            let kept = || runs.iter().filter(|run| keep(run.0));
            kept().filter_map(delay).count() as f64 / kept().count() as f64
        };
        figures.set(format!("{prefix}detection_rate"), rate(&|_| true));
        for (kind, name) in [
            (Kind::BlindFlood, "blind_flood"),
            (Kind::AimedFlood, "aimed_flood"),
            (Kind::Probe, "probe"),
            (Kind::Replay, "replay"),
        ] {
            figures.set(
                format!("{prefix}detected_{name}"),
                rate(&|case| case.kind == kind),
            );
            for level in (0..5).filter(|_| detector < 2) {
                let key = format!("{prefix}detected_{name}_strength_{}", level + 1);
                figures.set(key, rate(&|case| case.kind == kind && case.level == level));
            }
        }
        let mean = |delays: Vec<usize>| delays.iter().sum::<usize>() as f64 / delays.len() as f64;
        figures.set(
            format!("{prefix}samples_to_detect"),
            mean(runs.iter().filter_map(delay).collect()),
        );
        for level in (0..5).filter(|_| detector == 0) {
            let delays = runs
                .iter()
                .filter(|run| run.0.level == level)
                .filter_map(delay);
            figures.set(
                format!("samples_to_detect_strength_{}", level + 1),
                mean(delays.collect()),
            );
        }
        let alarms: usize = calm.iter().map(|alarms| alarms[detector].len()).sum();
        figures.set(format!("{prefix}alarms_in_calm_runs"), alarms as f64);
    }
    let noticed = runs
        .iter()
        .filter_map(|run| first_new(run, &calm, 3))
        .count();
    figures.set("detected_or_escalated", noticed as f64 / runs.len() as f64);
}

/// How many samples it took to raise an alarm that the calm run lacks. A detector that is still
/// elevated from before raises none, and so misses.
fn first_new(
    (case, alarms): &(&Disturbance, Alarms),
    calm: &[Alarms],
    detector: usize,
) -> Option<usize> {
    let is_new =
        |at: &usize| alarms[detector].contains(at) && !calm[case.series][detector].contains(at);
    (case.start..case.start + SAMPLES)
        .find(is_new)
        .map(|at| at - case.start + 1)
}

/// Someone on the path, who sees each record and may hold one back.
#[derive(Default)]
struct Wire {
    last: Vec<u8>,
    holding: bool,
}

/// Runs a series to its end, or to the end of the disturbance. The seed is always the same, so
/// the two runs are identical until the disturbance starts.
fn run(series: &Series, case: Option<&Disturbance>) -> Alarms {
    let mut network = pair::connect("psk-mlkem512-chacha", config(series));
    network.set_faults(
        Faults::new()
            .with_duplication(HONEST_FAULTS)
            .with_corruption(HONEST_FAULTS),
    );
    let wire = Rc::new(RefCell::new(Wire::default()));
    let tapped = wire.clone();
    network.set_tap(move |datagram| {
        let mut wire = tapped.borrow_mut();
        wire.last.clone_from(&datagram.bytes);
        if wire.holding {
            vec![]
        } else {
            vec![Duration::ZERO]
        }
    });
    let seal = |network: &mut Pair, holding: bool| {
        wire.borrow_mut().holding = holding;
        network
            .send(SENDER, pair::id(RECEIVER), &[0; 64])
            .expect("the link stays up");
        std::mem::take(&mut *wire.borrow_mut()).last
    };

    // The paper watches neither replays nor tags; it gets them here, or it would miss two kinds.
    let mut rules = [false, true].map(|literal| [(); 3].map(|()| Rule::new(literal)));
    let mut alarms = Alarms::default();
    let (mut cause, mut totals) = (None, [0; 2]);
    let (busy, half) = (series.percentile_99(), Duration::from_secs(series.step) / 2);
    pair::observe(&mut network, RECEIVER, 0);
    let end = case.map_or(series.rows.len(), |case| case.start + SAMPLES);
    for (index, &(_, mut bytes)) in series.rows[..end].iter().enumerate() {
        network.run_for(half);
        let honest: Vec<_> = (0..HONEST_RECORDS)
            .map(|_| seal(&mut network, false))
            .collect();
        network.run_for(Duration::from_secs(1));
        if let Some(case) = case.filter(|case| index >= case.start) {
            bytes += (case.bytes[index - case.start] * busy) as u64;
            for number in 0..case.records[index - case.start] {
                let mut record = match case.kind {
                    Kind::Replay => honest[number % HONEST_RECORDS].clone(),
                    _ => seal(&mut network, true),
                };
                // A record's header is 12 bytes, and its session id starts at the fifth.
                match case.kind {
                    Kind::BlindFlood => record[4..].fill(number as u8),
                    Kind::AimedFlood => record[12..].fill(number as u8),
                    Kind::Probe => record[12 + number] ^= 1,
                    Kind::Replay => {}
                }
                network.inject(address(SENDER as u32), address(RECEIVER as u32), &record);
            }
        }
        network.run_for(half - Duration::from_secs(1));
        assert!(
            network.take_data(RECEIVER).len() <= HONEST_RECORDS,
            "an injected record was delivered"
        );

        let policy = pair::observe(&mut network, RECEIVER, bytes);
        if policy.alarms() as usize > alarms[0].len() {
            alarms[0].push(index);
        }
        if std::mem::replace(&mut cause, policy.elevated()) != cause && cause.is_some() {
            alarms[3].push(index);
        }
        let stats = network.node(RECEIVER).stats();
        let now = [DropReason::Replayed, DropReason::BadTag].map(|reason| stats.dropped(reason));
        let before = std::mem::replace(&mut totals, now);
        let samples = [
            bytes as f64,
            (now[0] - before[0]).into(),
            (now[1] - before[1]).into(),
        ];
        for (rules, alarms) in rules.iter_mut().zip(&mut alarms[1..]) {
            let raising = rules
                .iter_mut()
                .zip(samples)
                .map(|(rule, sample)| rule.judge(sample));
            if raising.filter(|&raises| raises).count() > 0 {
                alarms.push(index);
            }
        }
    }
    alarms
}
