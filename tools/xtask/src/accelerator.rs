//! The ML-KEM core's figures and timeline. Its tests run with the other cores', in the `pl` check.

use anyhow::{Context, Result};

use crate::figures::Figures;
use crate::pl::{GCM, MLKEM, TRNG, sim, synthesise};
use crate::shell;

const PICTURE: &str = "docs/internals/accelerator-timeline.svg";

/// The chip's resources.
const XCZU4EV: [(&str, f64); 4] = [
    ("luts", 87_840.0),
    ("flip_flops", 175_680.0),
    ("bram36", 128.0),
    ("dsps", 728.0),
];

fn run(program: &str) -> Result<String> {
    shell::output(&mut sim(&format!("run --locked --bin {program}"))?)
}

/// Prints each unit's busy and stall counters, and redraws the manual's timeline.
pub(crate) fn timeline() -> Result<()> {
    std::fs::write(shell::root().join(PICTURE), run("mlkem-timeline")?)?;
    eprintln!("wrote {PICTURE}");
    Ok(())
}

/// Agreement with `ml-kem` on 1,000 cases of each parameter set.
pub(crate) fn soak() -> Result<()> {
    shell::run(&mut sim(
        "test --locked --package pl-sim-mlkem --test core -- --ignored",
    )?)
}

pub(crate) fn figures() -> Result<Figures> {
    let cores = [("mlkem", MLKEM), ("gcm", GCM), ("trng", TRNG)];
    let areas = cores.map(|(core, dirs)| {
        std::thread::spawn(move || synthesise(core, &format!("pq_{core}"), dirs))
    });
    let cycles = run("mlkem-figures");
    let mut area = Figures::new();
    for thread in areas {
        area.extend(thread.join().expect("synthesis does not panic")?);
    }
    let mut figures: Figures =
        serde_json::from_str(&cycles?).context("the simulator printed no figures")?;

    for (resource, available) in XCZU4EV {
        let each = cores.map(|(core, _)| area[&format!("{core}_{resource}")]);
        let total: f64 = each.iter().sum();
        figures.insert(format!("three_cores_{resource}"), total);
        figures.insert(
            format!("three_cores_{resource}_percent"),
            100.0 * total / available,
        );
    }
    area.retain(|key, _| key.starts_with("mlkem_"));
    figures.extend(area);
    Ok(figures)
}
