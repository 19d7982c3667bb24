//! Chooses the linker scripts.

fn main() {
    println!("cargo::rerun-if-changed=memory");
    for image in ["bootloader", "device"] {
        let memory = format!("-L{}/memory/{image}", env!("CARGO_MANIFEST_DIR"));
        for argument in [&memory, "--nmagic", "-Tlink.x", "-Tdefmt.x"] {
            println!("cargo::rustc-link-arg-bin={image}={argument}");
        }
    }
}
