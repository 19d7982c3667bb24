//! Chooses the linker scripts, and builds the pre-shared key into the image.

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    let here = env!("CARGO_MANIFEST_DIR");
    println!("cargo::rerun-if-changed=memory");
    println!("cargo::rustc-link-arg-bin=board=-L{here}/memory");
    println!("cargo::rustc-link-arg-bin=board=--nmagic");
    println!("cargo::rustc-link-arg-bin=board=-Tlink.x");
    println!("cargo::rustc-link-arg-bin=board=-Tdefmt.x");
    println!("cargo::rustc-link-arg-bin=qemu=-Temulator.x");
    println!("cargo::rustc-link-arg-bin=plain=-Temulator.x");
    println!("cargo::rustc-link-arg-bin=pool-cost=-Temulator.x");

    let keys = PathBuf::from(env::var_os("PQLINK_KEYS").unwrap_or("keys".into()));
    let file = keys.join("device.psk");
    let name = file.display();
    println!("cargo::rerun-if-env-changed=PQLINK_KEYS");
    println!("cargo::rerun-if-changed={name}");
    let text = match fs::read_to_string(&file) {
        Ok(text) => text,
        Err(why) => {
            return println!(
                "cargo::error=cannot read the key {name}: {why}. Make one with `pqlink keygen {name}`"
            );
        }
    };
    let mut key = [0; 32];
    if hex::decode_to_slice(text.trim(), &mut key).is_err() {
        return println!("cargo::error={name} is not just the 64 hex digits of `pqlink keygen`");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("psk"), key).expect("OUT_DIR is writable");
}
