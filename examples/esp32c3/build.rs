//! Chooses the linker scripts.

fn main() {
    println!("cargo::rustc-link-arg-bin=board=-Tlinkall.x");
    println!("cargo::rustc-link-arg-bin=qemu=-Temulator.x");
}
