//! The header and the built libraries, for a C user who has no Rust.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use super::{MANIFEST, WARNINGS, cmake, target_dir};
use crate::{cross, qemu, shell};

const NAME: &str = concat!("pqlink-", env!("CARGO_PKG_VERSION"));

struct Core {
    folder: &'static str,
    target: &'static str,
    /// The compiler and its flags, as a user would give them.
    compiler: &'static str,
    /// The target whose machine runs it, and where that has its code and its RAM.
    machine: (&'static str, u32, u32),
}

const CORTEX_M4F: Core = Core {
    folder: "cortex-m4f",
    target: cross::CORTEX_M4,
    compiler: "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16",
    machine: (cross::CORTEX_M4, 0x0800_0000, 0x2000_0000),
};

const CORES: &[Core] = &[
    Core {
        folder: "cortex-m0plus",
        target: cross::CORTEX_M0,
        compiler: "arm-none-eabi-gcc -mcpu=cortex-m0plus",
        machine: (cross::CORTEX_M0, 0, 0x2000_0000),
    },
    Core {
        folder: "cortex-m4",
        target: "thumbv7em-none-eabi",
        compiler: "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=soft",
        machine: CORTEX_M4F.machine,
    },
    CORTEX_M4F,
    Core {
        folder: "cortex-m33f",
        target: cross::CORTEX_M33,
        compiler: "arm-none-eabi-gcc -mcpu=cortex-m33 -mfloat-abi=hard -mfpu=fpv5-sp-d16",
        machine: (cross::CORTEX_M33, 0x1000_0000, 0x3800_0000),
    },
    Core {
        folder: "rv32imc",
        target: cross::RISCV32,
        compiler: "riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32",
        machine: (cross::RISCV32, 0x8000_0000, 0x8010_0000),
    },
];

/// A folder's suffix, the library's features, and a suite that shows them.
const VARIANTS: [(&str, &str, &str); 2] = [
    (
        "",
        "mlkem768,mlkem1024,aesgcm,device,p256",
        "psk-mlkem768-aesgcm",
    ),
    ("-psk", "", "psk-mlkem512-chacha"),
];

/// A bundle that has been unpacked outside the checkout.
pub(super) struct Unpacked(TempDir);

impl Unpacked {
    /// With the Cortex-M4F's libraries alone.
    pub(super) fn for_cortex_m4f() -> Result<Self> {
        Self::new(&build(&[CORTEX_M4F], "cortex-m4f")?)
    }

    fn new(archive: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        shell::run(tar(folder.path())?.arg("-xf").arg(archive))?;
        Ok(Self(folder))
    }

    pub(super) fn path(&self) -> PathBuf {
        self.0.path().join(NAME)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.link_and_run(&CORTEX_M4F)
    }

    /// Each variant, with the flags that pkg-config gives and no C library.
    fn link_and_run(&self, core: &Core) -> Result<()> {
        let sources = shell::root().join("hybrid-kem/c/tests/bundle");
        let (machine, code, ram) = core.machine;
        for (suffix, _, suite) in VARIANTS {
            let prefix = self.path().join(format!("{}{suffix}", core.folder));
            let flags = shell::output(
                shell::tool("pkg-config", "apt-get install pkgconf")?
                    .env("PKG_CONFIG_LIBDIR", prefix.join("lib/pkgconfig"))
                    .args(["--cflags", "--libs", "pqlink"]),
            )?;
            let mut words = core.compiler.split(' ');
            let install = "apt-get install gcc-arm-none-eabi gcc-riscv64-unknown-elf";
            let image = self.0.path().join("image");
            shell::run(
                shell::tool(words.next().unwrap_or_default(), install)?
                    .current_dir(self.0.path())
                    .args(words.chain(WARNINGS.split_whitespace()))
                    .args(["-Os", "-ffreestanding", "-nostdlib"])
                    .arg("-Wl,--gc-sections,--fatal-warnings,--no-warn-rwx-segments,-z,noexecstack")
                    .arg(format!(
                        "-Wl,--defsym=code_start={code},--defsym=ram_start={ram}"
                    ))
                    .arg(format!("-DSUITE=\"{suite}\""))
                    .arg("-T")
                    .args([sources.join("link.ld"), sources.join("main.c")])
                    .args(flags.split_whitespace())
                    .arg("-o")
                    .arg(&image),
            )?;
            let mut qemu = qemu::machine(machine, &image)?;
            if machine == cross::CORTEX_M0 {
                qemu.args(["-global", "nrf51-soc.sram-size=65536"]);
                qemu.args(["-global", "nrf51-soc.flash-size=524288"]);
            }
            qemu::output(&mut qemu, Duration::from_secs(120))?;
            eprintln!("{}{suffix} links and runs", core.folder);
        }
        Ok(())
    }
}

/// Builds the whole bundle, and runs a program from each of its libraries.
pub(crate) fn soak() -> Result<()> {
    let archive = build(CORES, "c")?;
    let unpacked = Unpacked::new(&archive)?;
    CORES
        .iter()
        .try_for_each(|core| unpacked.link_and_run(core))?;
    println!("wrote {}", archive.display());
    Ok(())
}

/// Each library's folder is what `cmake --install` makes.
fn build(cores: &[Core], label: &str) -> Result<PathBuf> {
    let scratch = tempfile::tempdir()?;
    let bundle = scratch.path().join(NAME);
    for core in cores {
        for (suffix, features, _) in VARIANTS {
            let name = format!("{}{suffix}", core.folder);
            let build = scratch.path().join(&name);
            shell::run(
                cmake()?
                    .args(["-S", "hybrid-kem/c", "-B"])
                    .arg(&build)
                    .arg(format!("-DPQLINK_TARGET={}", core.target))
                    .arg(format!("-DPQLINK_FEATURES={features}"))
                    .arg(format!("-DPQLINK_CARGO_DIR={}", target_dir().display()))
                    .arg(format!(
                        "-DCMAKE_INSTALL_PREFIX={}",
                        bundle.join(name).display()
                    ))
                    .stdout(Stdio::null()),
            )?;
            let mut install = cmake()?;
            install
                .arg("--build")
                .arg(build)
                .args(["--target", "install"]);
            shell::run(cross::for_inner_cargo(core.target, &mut install)?.stdout(Stdio::null()))?;
        }
    }
    let mut copy = shell::tool("cp", "apt-get install coreutils")?;
    copy.args(["-R", "examples/c", "LICENSE-APACHE", "LICENSE-MIT"]);
    shell::run(copy.arg(&bundle))?;
    fs::rename(bundle.join("c"), bundle.join("examples"))?;
    fs::write(bundle.join("THIRD-PARTY"), third_party()?)?;

    let archive = shell::root().join(format!("target/{NAME}-{label}.tar.gz"));
    shell::run(tar(scratch.path())?.arg("-czf").arg(&archive).arg(NAME))?;
    Ok(archive)
}

/// The crates that the libraries are built from, each with its licence and its home.
fn third_party() -> Result<String> {
    let mut tree = shell::cargo(&format!(
        "tree --locked --all-features {MANIFEST} --target {} --edges normal,no-proc-macro --prefix none",
        cross::CORTEX_M4
    ));
    let tree = shell::output(tree.args(["--format", "{p}: {l}, {r}"]))?;
    // Ours have a path in brackets, and repeats a star.
    let mut crates: Vec<_> = tree
        .lines()
        .filter(|it| !it.contains("(/") && !it.ends_with("(*)"))
        .collect();
    crates.sort_unstable();
    crates.dedup();
    Ok(crates.join("\n") + "\n")
}

fn tar(folder: &Path) -> Result<Command> {
    let mut tar = shell::tool("tar", "apt-get install tar")?;
    tar.current_dir(folder);
    Ok(tar)
}
