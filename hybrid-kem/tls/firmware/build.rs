//! Chooses the linker script of the images that run.

fn main() {
    println!("cargo::rustc-link-arg-bin=tls-psk=-Temulator.x");
    println!("cargo::rustc-link-arg-bin=tls-chain=-Temulator.x");
}
