//! Chooses the linker scripts, and builds the server's root certificate into the image.

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    println!("cargo::rustc-link-arg-bin=dtls-board=-Tlinkall.x");
    println!("cargo::rustc-link-arg-bin=dtls-qemu=-Temulator.x");

    let file = PathBuf::from(env::var_os("PQLINK_KEYS").unwrap_or("keys".into())).join("ca.pem");
    let name = file.display();
    println!("cargo::rerun-if-env-changed=PQLINK_KEYS");
    println!("cargo::rerun-if-changed={name}");
    let text = fs::read(&file).map_err(|why| why.to_string());
    match text.and_then(|text| pem::parse(text).map_err(|why| why.to_string())) {
        Ok(root) if root.tag() == "CERTIFICATE" => {
            let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
            fs::write(out.join("root.der"), root.contents()).expect("OUT_DIR is writable");
        }
        Ok(_) => println!("cargo::error={name} does not begin with a certificate"),
        Err(why) => {
            println!("cargo::error=cannot use {name}: {why}. Make it with `pqlink entropy certs`")
        }
    }
}
