fn main() {
    // The addresses of flash and RAM: QEMU's STM32F405, or two parts of the RAM of RISC-V `virt`.
    let (flash, ram) = match std::env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        Ok("arm") => (0x0800_0000u32, 0x2000_0000u32),
        _ => (0x8000_0000, 0x8010_0000),
    };
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/link.x");
    println!("cargo::rerun-if-changed=link.x");
    println!("cargo::rustc-link-arg=--defsym=FLASH_START={flash}");
    println!("cargo::rustc-link-arg=--defsym=RAM_START={ram}");
    println!("cargo::rustc-link-arg=-T{script}");
}
