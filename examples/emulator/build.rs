//! Puts `emulator.x`, with this machine's addresses, where the linker will find it.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    // QEMU's STM32F405, or two parts of the RAM of RISC-V `virt`.
    let (flash, ram) = match env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        Ok("arm") => (0x0800_0000u32, 0x2000_0000u32),
        _ => (0x8000_0000, 0x8010_0000),
    };
    let layout = include_str!("layout.x");
    let script = format!("FLASH_START = {flash};\nRAM_START = {ram};\n{layout}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rerun-if-changed=layout.x");
    fs::write(out.join("emulator.x"), script)
}
