//! Prints, as JSON, the mean cycles of each call of the driver over the seeded cases.

use std::collections::BTreeMap;

use pl_drivers::mlkem::ParameterSet;
use pl_sim::Mode;
use pl_sim_mlkem::{Case, Cycles, Rig, SETS};

const CASES: u32 = 1_000;

fn measure(set: ParameterSet) -> Vec<Cycles> {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().expect("the self-test passes");
    let cases = (0..CASES).map(|number| Case::new(set, number.into()));
    cases.map(|case| case.check(&rig, kem)).collect()
}

fn main() {
    let mut figures = BTreeMap::new();
    for (number, run) in
        SETS.map(|(set, number)| (number, std::thread::spawn(move || measure(set))))
    {
        let runs = run.join().expect("every case agrees with ml-kem");
        let mut mean = |name: &str, part: fn(&Cycles) -> u64| {
            let mean = runs.iter().map(part).sum::<u64>() as f64 / f64::from(CASES);
            figures.insert(format!("mlkem{number}_{name}"), mean);
        };
        mean("keygen_cycles", |c| c.keygen);
        mean("encaps_cycles", |c| c.encaps);
        mean("decaps_cycles", |c| c.decaps);
        mean("load_cycles", |c| c.load);
        mean("encaps_decaps_cycles", |c| c.encaps + c.decaps);
        mean("cycles", |c| c.keygen + c.encaps + c.decaps);
    }
    println!("{}", serde_json::json!(figures));
}
