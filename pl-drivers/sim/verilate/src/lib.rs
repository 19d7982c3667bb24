//! Turns a core's RTL into a static library, from a build script.
//!
//! ```no_run
//! pl_verilate::core("pq_gcm", &["common", "gcm"]);
//! ```
//!
//! The package then gets the core from `pl_sim::verilated!(pq_gcm)`. Failures are panics, as is
//! usual in a build script.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Lints and compiles the module `top`. `dirs` are the directories under `pl-drivers/rtl` that
/// hold its modules, each in a file of its own name. Packages are the files named `*_pkg.sv`.
///
/// The top has the ports `aclk`, `aresetn` and `s_axi_*` (see `pq_axil_slave`). It may also have
/// `irq`, and `s_axis_*` with `m_axis_*`: `tdata` of up to 128 bits, `tvalid`, `tready`, `tlast`
/// and optionally `tkeep`.
pub fn core(top: &str, dirs: &[&str]) {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("run from a build script")).join(top);
    // Files of an earlier run would be compiled along with the new ones.
    if out.exists() {
        fs::remove_dir_all(&out).expect("cannot clear the build directory");
    }

    let mut command = Command::new("verilator");
    command.args(["--cc", "-Wall", "-O3", "--assert", "--x-initial", "unique"]);
    command.args(["--top-module", top, "--Mdir"]).arg(&out);
    for dir in dirs {
        let dir = here.join("../../rtl").join(dir);
        println!("cargo::rerun-if-changed={}", dir.display());
        command.arg("-y").arg(&dir).args(files(&dir, "_pkg.sv"));
    }
    run(command.arg(format!("{top}.sv")));

    // One translation unit, because parsing Verilator's headers is most of the cost of each.
    let shim = here.join("cpp/shim.cpp");
    println!("cargo::rerun-if-changed={}", shim.display());
    let mut sources = files(&out, ".cpp");
    sources.push(shim);
    compile(top, &out, &sources, |build| {
        build.define("PQ_MODEL", &*format!("V{top}"));
        build.define("PQ_ENTRY", &*format!("{top}_model"));
        build.opt_level(1);
    });
}

/// Compiles Verilator's run-time library. Only `pl-sim` calls this.
pub fn runtime() {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("run from a build script"));
    let sources = ["verilated.cpp", "verilated_threads.cpp"].map(|name| include().join(name));
    compile("verilated", &out, &sources, |build| {
        build.opt_level(0);
    });
}

fn compile(name: &str, dir: &Path, sources: &[PathBuf], adjust: impl FnOnce(&mut cc::Build)) {
    let unit = dir.join("unit.cc");
    let lines = sources.iter().map(|path| format!("#include {path:?}\n"));
    fs::write(&unit, lines.collect::<String>()).expect("cannot write to the build directory");
    let include = include();
    let mut build = cc::Build::new();
    build.cpp(true).std("c++20").warnings(false).debug(false);
    build.includes([dir, &include, &include.join("vltstd")]);
    adjust(&mut build);
    build.file(unit).compile(name);
}

fn include() -> PathBuf {
    let root = run(Command::new("verilator").args(["--getenv", "VERILATOR_ROOT"]));
    Path::new(root.trim()).join("include")
}

fn files(dir: &Path, suffix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap_or_else(|e| panic!("{}: {e}", dir.display()));
    let mut paths: Vec<_> = entries
        .map(|entry| entry.expect("readable").path())
        .collect();
    paths.retain(|path| path.to_string_lossy().ends_with(suffix));
    paths.sort();
    paths
}

fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .expect("cannot start `verilator`; get it with: apt-get install verilator");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{log}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
