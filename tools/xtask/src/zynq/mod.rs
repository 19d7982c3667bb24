//! `examples/zynqmp` and `examples/zynq7000`: their boot images, their runs in QEMU against
//! `pqlink`, and the A53's figures.

mod boot;
mod hub;
mod stand_ins;
mod test_bed;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub(crate) use self::boot::Recipe;
use self::test_bed::Bed;
use crate::figures::Figures;
use crate::firmware::{asks_the_host, target_dir};
use crate::{cross, limits, qemu, shell};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Chip {
    Zynq7000,
    Zynqmp,
}

impl Chip {
    fn target(self) -> &'static str {
        match self {
            Self::Zynq7000 => cross::CORTEX_A9,
            Self::Zynqmp => cross::AARCH64,
        }
    }

    fn cargo(self, subcommand: &str, args: &str) -> Result<()> {
        let example = match self {
            Self::Zynq7000 => "examples/zynq7000",
            Self::Zynqmp => "examples/zynqmp",
        };
        let args = format!("{subcommand} --locked --release --features mlkem-core {args}");
        shell::run(
            cross::cargo(self.target(), &args)?
                .current_dir(shell::root().join(example))
                .env("CARGO_TARGET_DIR", target_dir()),
        )
    }

    fn image(self, program: &str) -> Result<PathBuf> {
        self.cargo("build", &format!("--quiet --bin {program}"))?;
        let release = target_dir().join(self.target()).join("release");
        Ok(release.join(program))
    }

    /// All but the test bed.
    fn check_images(self) -> Result<()> {
        self.cargo("clippy", "-- -D warnings")?;
        // Together, so that they link side by side.
        self.cargo("build", "--bins")?;
        let bed = Bed::new(self, &[(1, 2)])?;
        for program in ["board", "pl"] {
            let image = self.image(program)?;
            ensure!(!asks_the_host(&image)?, "`{program}` has the host's noise");
            // QEMU has no PL, so a board's image gets as far as its first access there.
            bed.halts(
                &bed.recipe(&image, 1)?.build()?,
                "noise source: no such device",
            )?;
        }

        let image = self.image("qemu")?;
        ensure!(asks_the_host(&image)?, "`qemu` lacks the host's noise");
        let recipe = bed.recipe(&image, 1)?;
        let mut keyless = recipe.build()?;
        keyless.loads.pop();
        bed.halts(&keyless, "`pqlink keygen`")?;

        // With the key before the program, the FSBL would jump to address zero.
        let mut partitions = recipe.partitions()?;
        let program = partitions.len() - 3;
        partitions[program..].rotate_left(1);
        let refusal = recipe.build_from(&partitions).err();
        ensure!(
            refusal.is_some_and(|why| why.to_string().contains("hand off to 0x0")),
            "a wrong order of partitions went unnoticed"
        );
        self.check_bitstream_for_linux()
    }

    /// The bring-up guide's step that makes pqlink.bit.bin.
    fn check_bitstream_for_linux(self) -> Result<()> {
        let folder = tempfile::tempdir()?;
        stand_ins::write(self, folder.path())?;
        shell::output(
            boot::bootgen(self, folder.path())?
                .args(["-process_bitstream", "bin", "-image"])
                .arg(shell::root().join("pl-drivers/vivado/bitstream.bif")),
        )?;
        let bytes = fs::read(folder.path().join("pqlink.bit.bin"))?;
        ensure!(
            bytes.as_chunks().0.contains(&stand_ins::SYNC.to_le_bytes()),
            "pqlink.bit.bin lacks the swapped sync word that Linux looks for"
        );
        Ok(())
    }
}

pub(crate) fn check_zynqmp() -> Result<()> {
    for example in ["zynq", "zynq7000", "zynqmp"] {
        let manifest = format!("examples/{example}/Cargo.toml");
        shell::run(shell::cargo("fmt --check --manifest-path").arg(manifest))?;
    }
    shell::run(&mut shell::cargo(
        "test --locked --package pl-drivers --features smoltcp --test gem",
    ))?;
    Chip::Zynqmp.check_images()?;
    limits::check(&figures()?, limits::CORTEX_A53)
}

pub(crate) fn check_zynq7000() -> Result<()> {
    Chip::Zynq7000.check_images()?;
    two_boards(false)
}

pub(crate) fn show_zynqmp() -> Result<()> {
    three_boards(true).map(drop)
}

pub(crate) fn show_zynq7000() -> Result<()> {
    two_boards(true)
}

fn three_boards(show: bool) -> Result<Figures> {
    Bed::new(Chip::Zynqmp, &[(1, 2), (1, 3), (2, 3), (1, 4)])?.run(show)
}

fn two_boards(show: bool) -> Result<()> {
    let bed = Bed::new(Chip::Zynq7000, &[(1, 2), (1, 4)])?;
    bed.run(show).map(drop)
}

/// The A53's rows of the `firmware` group.
pub(crate) fn figures() -> Result<Figures> {
    let mut figures = three_boards(false)?;
    figures.insert("ram".into(), figures["static_ram"] + figures["stack"]);
    let mut machine = qemu::machine(cross::AARCH64, &Chip::Zynqmp.image("cost")?)?;
    let output = qemu::output(machine.args(["-serial", "stdio"]), Duration::from_secs(120))?;
    for line in output.lines() {
        let counts =
            fields(line, "cost: ").with_context(|| format!("`cost` printed:\n{output}"))?;
        for (name, count) in counts {
            match name.strip_suffix("_1024") {
                Some(name) => {
                    figures.insert(format!("{name}_instructions_per_byte"), count / 1024.0)
                }
                None => figures.insert(format!("{name}_instructions"), count),
            };
        }
    }
    Ok(figures
        .into_iter()
        .map(|(name, value)| (format!("a53_{name}"), value))
        .collect())
}

/// Reads `name number name number ...` after `prefix`.
fn fields(line: &str, prefix: &str) -> Option<Figures> {
    let words: Vec<_> = line.strip_prefix(prefix)?.split(' ').collect();
    let (pairs, []) = words.as_chunks() else {
        return None;
    };
    let pairs = pairs
        .iter()
        .map(|&[name, number]| Some((name.into(), number.parse().ok()?)));
    pairs.collect()
}

/// The drivers' tests as a Linux program for the Cortex-A9, in QEMU's user mode.
pub(crate) fn soak_linux() -> Result<()> {
    let install = "apt-get install gcc-arm-linux-gnueabihf libc6-dev-armhf-cross qemu-user";
    shell::tool(cross::ARMV7_LINKER.1, install)?;
    shell::tool("qemu-arm", install)?;
    let test = "test --locked --package pl-drivers --features linux,smoltcp --lib --test gem";
    shell::run(cross::cargo(cross::ARMV7_LINUX, test)?.envs([
        cross::ARMV7_LINKER,
        (
            "CARGO_TARGET_ARMV7_UNKNOWN_LINUX_GNUEABIHF_RUNNER",
            "qemu-arm -cpu cortex-a9 -L /usr/arm-linux-gnueabihf",
        ),
    ]))
}
