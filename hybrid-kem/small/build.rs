//! Chooses the back end. Stable Rust has no `cfg` for the DSP extension, but ARMv7E-M always has it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(armv7em, rv32im, pqlink_valgrind)");
    let target = std::env::var("TARGET").unwrap_or_default();
    for (prefix, backend) in [("thumbv7em-", "armv7em"), ("riscv32im", "rv32im")] {
        if target.starts_with(prefix) {
            println!("cargo::rustc-cfg={backend}");
        }
    }
}
