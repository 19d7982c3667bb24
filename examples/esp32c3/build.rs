//! Chooses the linker scripts, and builds the device's keys into the image.

use std::path::PathBuf;
use std::{env, fs};

/// Each file of raw bytes, its length, and what it is exported from.
const FILES: [(&str, usize, &str); 4] = [
    (
        "seed.bin",
        64,
        "device.key, from `pqlink keygen --kem mlkem512`",
    ),
    (
        "credential.bin",
        2456,
        "device.cred, from `pqlink ca issue`",
    ),
    ("issuer.bin", 1312, "issuer.pub, from `pqlink ca init`"),
    ("root.bin", 32, "fleet.root, from `pqlink ca init`"),
];

fn main() {
    println!("cargo::rustc-link-arg-bin=board=-Tlinkall.x");
    println!("cargo::rustc-link-arg-bin=qemu=-Temulator.x");

    let keys = PathBuf::from(env::var_os("PQLINK_KEYS").unwrap_or("keys".into()));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-env-changed=PQLINK_KEYS");
    for (name, len, origin) in FILES {
        let file = keys.join(name);
        println!("cargo::rerun-if-changed={}", file.display());
        let problem = match fs::read(&file) {
            Ok(bytes) if bytes.len() == len => {
                fs::write(out.join(name), bytes).expect("OUT_DIR is writable");
                continue;
            }
            Ok(bytes) => format!("it has {} bytes, not {len}", bytes.len()),
            Err(why) => why.to_string(),
        };
        println!(
            "cargo::error=cannot use {}: {problem}. Run `pqlink ca export --format bytes` on {origin}",
            file.display()
        );
    }
}
