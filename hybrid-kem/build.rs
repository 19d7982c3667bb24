//! Tells the crate whether the target may have a write-back data cache, which `Retained` must know.

use std::env::var;

/// Bare-metal targets whose every core writes straight to RAM. `thumbv7em` is not among them, since
/// it is the Cortex-M7's target as well as the M4's, and `thumbv8m.main` is also the M55's and M85's.
const UNCACHED_TARGETS: [&str; 7] = [
    "thumbv6m-",
    "thumbv7m-",
    "thumbv8m.base-",
    "riscv32i-",
    "riscv32im-",
    "riscv32imc-",
    "riscv32imac-",
];
const UNCACHED_CORES: [&str; 2] = ["target-cpu=cortex-m4", "target-cpu=cortex-m33"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(may_cache)");
    let [os, target, flags] = ["CARGO_CFG_TARGET_OS", "TARGET", "CARGO_ENCODED_RUSTFLAGS"]
        .map(|name| var(name).unwrap_or_default());
    let uncached = UNCACHED_TARGETS.iter().any(|it| target.starts_with(it))
        || UNCACHED_CORES.iter().any(|it| flags.contains(it));
    if os == "none" && !uncached {
        println!("cargo::rustc-cfg=may_cache");
    }
}
