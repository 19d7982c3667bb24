//! Chooses the back end. Stable Rust has no `cfg` for the DSP extension, but ARMv7E-M always has it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(armv7em, pqlink_valgrind)");
    if std::env::var("TARGET").is_ok_and(|target| target.starts_with("thumbv7em-")) {
        println!("cargo::rustc-cfg=armv7em");
    }
}
