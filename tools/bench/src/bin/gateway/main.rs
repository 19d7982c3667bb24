//! The `gateway` figures, on the real process. `docs/measurements.md` gives the method.
//!
//! `$PQLINK_BIN` names a release build of the command. Arguments choose some scenarios by name.

mod crowd;
mod devices;
mod messages;
mod records;
mod site;

use bench::Figures;

type Scenario = (&'static str, fn(&mut Figures));

const SCENARIOS: [Scenario; 4] = [
    ("records", records::against_a_relay),
    ("messages", messages::against_the_broker),
    ("crowd", crowd::coming_up),
    ("mail", messages::tenfold_mail),
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let names = SCENARIOS.map(|it| it.0);
    let known = arguments.iter().all(|it| names.contains(&it.as_str()));
    assert!(known, "usage: gateway [{}]...", names.join("|"));

    let mut figures = Figures::default();
    for (name, scenario) in SCENARIOS {
        if arguments.is_empty() || arguments.iter().any(|it| it == name) {
            eprintln!("running `{name}`");
            scenario(&mut figures);
        }
    }
    let ratios = ["tenfold_devices_ratio", "tenfold_mail_ratio"].map(|key| figures.get(key));
    if let [Some(devices), Some(mail)] = ratios {
        figures.set("tenfold_ratio", devices.max(mail));
    }
    figures.print();
}
