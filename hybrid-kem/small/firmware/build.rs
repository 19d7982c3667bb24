fn main() {
    // The addresses of flash and RAM: QEMU's AN505 or STM32F405, or two parts of RISC-V `virt`'s RAM.
    let (flash, ram) = match std::env::var("TARGET").unwrap_or_default() {
        target if target.starts_with("thumbv8m") => (0x1000_0000u32, 0x3800_0000u32),
        target if target.starts_with("thumb") => (0x0800_0000, 0x2000_0000),
        _ => (0x8000_0000, 0x8010_0000),
    };
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/link.x");
    println!("cargo::rerun-if-changed=link.x");
    println!("cargo::rustc-link-arg=--defsym=FLASH_START={flash}");
    println!("cargo::rustc-link-arg=--defsym=RAM_START={ram}");
    println!("cargo::rustc-link-arg=-T{script}");
}
