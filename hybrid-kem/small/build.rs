//! Chooses the back end.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(armv7em, armv8m, rv32im, pqlink_valgrind)");
    let target = var("TARGET").unwrap_or_default();
    if target.starts_with("thumbv7em-") {
        println!("cargo::rustc-cfg=armv7em");
    } else if target.starts_with("thumbv8m.main-") && has_dsp() {
        println!("cargo::rustc-cfg=armv7em\ncargo::rustc-cfg=armv8m");
    } else if target.starts_with("riscv32im") {
        println!("cargo::rustc-cfg=rv32im");
    }
}

/// ARMv8-M leaves the DSP extension optional, and stable Rust has no `cfg` for it. So this reads the
/// flags by which the compiler itself would use it.
fn has_dsp() -> bool {
    const CPUS: [&str; 4] = ["cortex-m33", "cortex-m35p", "cortex-m55", "cortex-m85"];
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let values = |option| {
        flags
            .split('\x1f')
            .filter_map(move |flag| Some(flag.split_once(option)?.1))
    };
    let mut features = values("target-feature=").flat_map(|list| list.split(','));
    match features.rfind(|feature| ["+dsp", "-dsp"].contains(feature)) {
        Some(feature) => feature == "+dsp",
        None => values("target-cpu=")
            .next_back()
            .is_some_and(|cpu| CPUS.contains(&cpu)),
    }
}
