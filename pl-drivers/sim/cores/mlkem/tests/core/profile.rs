//! The counters, the timeline, and the cycle budgets.

use pl_drivers::mlkem::{ParameterSet, Unit};
use pl_sim::Mode;
use pl_sim_mlkem::{Case, Rig, timeline};

#[test]
fn the_counters_add_up_to_the_work_of_the_algorithm() {
    let traces = timeline::record(ParameterSet::MlKem768);
    // Words in, terms of inner products, rows and words out, for k = 3.
    let expected = [[8, 12, 6, 148], [152, 12, 4, 140], [136, 15, 5, 4]];
    for (trace, [words_in, terms, rows, words_out]) in traces.iter().zip(expected) {
        let units = [
            Unit::Receiver,
            Unit::Multiplier,
            Unit::Encoder,
            Unit::Sender,
        ];
        let busy = units.map(|unit| trace.counts[unit as usize].1);
        assert_eq!(busy, [words_in, 128 * terms, 128 * rows, words_out]);
        let (_, busy, stalled) = trace.counts[Unit::Sender as usize];
        assert_eq!(busy + stalled, trace.cycles);
    }
}

#[test]
fn the_manual_shows_the_current_timeline() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../../../docs/internals/accelerator-timeline.svg"
    );
    let shown = std::fs::read_to_string(path).unwrap();
    assert!(
        shown == timeline::picture(),
        "redraw it with `cargo xtask run mlkem`"
    );
}

/// Simulated cycles repeat exactly, so this is no timed test.
#[test]
fn the_cycle_budgets_hold() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    let small = Case::new(ParameterSet::MlKem512, 0).check(&rig, kem);
    assert!(small.encaps + small.load + small.decaps <= 8_000);
    let medium = Case::new(ParameterSet::MlKem768, 0).check(&rig, kem);
    assert!(medium.keygen + medium.encaps + medium.load + medium.decaps <= 16_000);
}
