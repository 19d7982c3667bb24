//! Prints the timeline as SVG, and each parameter set's counters to standard error.

use pl_sim_mlkem::{SETS, timeline};

fn main() {
    for (set, number) in SETS {
        let traces = timeline::record(set);
        eprint!("\n{:12}", format!("ML-KEM-{number}"));
        for trace in &traces {
            eprint!("{:>9}{:>8}", trace.name, trace.cycles);
        }
        eprintln!("\n{:12}{}", "", "     busy stalled".repeat(traces.len()));
        for (row, (unit, ..)) in traces[0].counts.iter().enumerate() {
            eprint!("{:12}", format!("{unit:?}"));
            for (_, busy, stalled) in traces.iter().map(|trace| trace.counts[row]) {
                eprint!("{busy:9}{stalled:8}");
            }
            eprintln!();
        }
    }
    print!("{}", timeline::picture());
}
