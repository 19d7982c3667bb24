//! The `messages` figures on the host. `docs/guides/messages.md` gives the method.
//!
//! `$PQLINK_BIN` names a release build of the command. Arguments choose some scenarios by name.

mod quic;
mod relay;
mod sensor;
mod transfer;

use bench::{Figures, median};

type Scenario = (&'static str, fn(&mut Figures));

const SCENARIOS: [Scenario; 5] = [
    ("wake", sensor::wakes),
    ("restart", sensor::restarts),
    ("pipe", transfer::pipe),
    ("clean", transfer::clean),
    ("lossy", transfer::lossy),
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let Some(("quic", arguments)) = arguments.split_first().map(|(a, b)| (a.as_str(), b)) {
        return quic::main(arguments);
    }
    let names = SCENARIOS.map(|it| it.0);
    let known = arguments.iter().all(|it| names.contains(&it.as_str()));
    assert!(known, "usage: messages [{}]...", names.join("|"));

    let mut figures = Figures::default();
    for (name, scenario) in SCENARIOS {
        if arguments.is_empty() || arguments.iter().any(|it| it == name) {
            eprintln!("running `{name}`");
            scenario(&mut figures);
        }
    }
    figures.print();
}
