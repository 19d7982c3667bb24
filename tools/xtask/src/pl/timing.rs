//! Place and route for the xc7z020, with Yosys and nextpnr.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::synthesis::sources;
use super::{GCM, MLKEM, TRNG};
use crate::figures::Figures;
use crate::sources::Apt;
use crate::{conda, cross, shell};

const YOSYS: &str = "0.69";
const NEXTPNR: &str = "nextpnr-himbaechel-xilinx";
const CLOCK_MHZ: f64 = 100.0;

/// A core's name, its sources, and the macro for its streams.
const CORES: [(&str, &[&str], &str); 3] = [
    ("trng", TRNG, ""),
    ("gcm", GCM, "-DSTREAM_BYTES=4"),
    ("mlkem", MLKEM, "-DSTREAM_BYTES=8"),
];

pub(crate) fn soak() -> Result<()> {
    crate::figures::publish("timing")
}

/// Fails unless every core closes at the block design's clock.
pub(crate) fn figures() -> Result<Figures> {
    let yosys = cross::cached(&format!("yosys-{YOSYS}"), |prefix| {
        conda::create(prefix, &[], &[format!("yosys={YOSYS}")])
    })?;
    // No stable release of Debian has it, so its version cannot be pinned. Each log begins with it.
    let nextpnr = cross::cached(NEXTPNR, |root| {
        Apt::new("deb", "sid")?.unpack(NEXTPNR, root)
    })?;
    let mut figures = Figures::new();
    for (name, dirs, streams) in CORES {
        let netlist = synthesise(&yosys, name, dirs, streams)?;
        let mhz = place_and_route(&nextpnr, &netlist)?;
        eprintln!("pq_{name} closes at {mhz:.1} MHz");
        ensure!(
            mhz >= CLOCK_MHZ,
            "see {}",
            netlist.with_extension("log").display()
        );
        figures.insert(format!("{name}_mhz"), mhz);
    }
    Ok(figures)
}

/// Multipliers are made of LUTs, because nextpnr times no path into or out of a DSP slice.
fn synthesise(yosys: &Path, name: &str, dirs: &[&str], streams: &str) -> Result<PathBuf> {
    std::fs::create_dir_all(shell::root().join("target/timing"))?;
    let netlist = format!("target/timing/{name}.json");
    let script = format!(
        "read_verilog -sv -defer -DCORE=pq_{name} {streams} {}; \
         synth_xilinx -family xc7 -flatten -abc9 -nodsp -noclkbuf -top pq_timing_harness; write_json {netlist}",
        sources(&[dirs, &["timing"]].concat())?.join(" ")
    );
    let mut yosys = Command::new(yosys.join("bin/yosys"));
    shell::run(yosys.current_dir(shell::root()).args(["-q", "-p", &script]))?;
    Ok(shell::root().join(netlist))
}

/// Returns the highest frequency of the bus clock. The program needs the C library that came with it.
fn place_and_route(root: &Path, netlist: &Path) -> Result<f64> {
    let (libraries, report) = (
        root.join("usr/lib/x86_64-linux-gnu"),
        netlist.with_extension("report"),
    );
    shell::run(
        Command::new(libraries.join("ld-linux-x86-64.so.2"))
            .current_dir(shell::root())
            .arg("--library-path")
            .args([libraries, root.join("usr/bin").join(NEXTPNR)])
            .args([
                "--device",
                "xc7z020clg400-1",
                "-o",
                "xdc=pl-drivers/rtl/timing/pins.xdc",
            ])
            .args([
                "--quiet",
                "--seed",
                "1",
                "--timing-allow-fail",
                "--freq",
                &CLOCK_MHZ.to_string(),
            ])
            // The ring oscillators.
            .arg("--ignore-loops")
            .arg("--chipdb")
            .arg(root.join("usr/share/nextpnr/himbaechel/xilinx/chipdb-xc7z020.bin"))
            .args(["--json".as_ref(), netlist, "--report".as_ref(), &report])
            .arg("--log")
            .arg(netlist.with_extension("log")),
    )?;
    let report: Value = serde_json::from_slice(&std::fs::read(report)?)?;
    report["fmax"]["aclk"]["achieved"]
        .as_f64()
        .context("nextpnr did not time `aclk`")
}
