//! Copies the firmware on the project's front page to where `tests/front_page.rs` compiles it.

use std::path::Path;
use std::{env, fs};

fn main() {
    const README: &str = "../../README.md";
    println!("cargo::rerun-if-changed={README}");
    let page = fs::read_to_string(README).expect("the project has a README");
    let (_, rest) = page.split_once("```rust").expect("it shows firmware");
    let (code, _) = rest.split_once("```").expect("the listing ends");
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join("firmware.rs"), format!("{{{code}}}")).expect("it is writable");
}
