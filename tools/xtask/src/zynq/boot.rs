//! `cargo xtask boot`: one board's BOOT.BIN, made by bootgen and read back as the FSBL reads it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::Chip;
use crate::shell;

/// The firmware's provisioning slots: the board's number, and then a key for each of `BOARDS`.
const SLOTS: u32 = 0x80_0000;
const SLOT_LEN: u32 = 256;
const BOARDS: u8 = 4;

#[derive(clap::Args)]
pub(crate) struct Recipe {
    pub(super) chip: Chip,
    /// Holds fsbl.elf, pqlink.bit, board.elf, the board's keys, such as 1-2.psk, and for a ZynqMP
    /// pmufw.elf. It gets boot.bif and BOOT.BIN.
    pub(super) folder: PathBuf,
    /// The board's number.
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=BOARDS.into()))]
    pub(super) board: u8,
}

/// What the FSBL does with an image.
pub(super) struct Boot {
    /// The bytes that it copies to memory, by address.
    pub(super) loads: Vec<(u32, Vec<u8>)>,
    pub(super) hand_off: u32,
}

impl Recipe {
    /// Builds the image, and says what is in it.
    pub(crate) fn run(&self) -> Result<()> {
        let boot = self.build()?;
        for (address, bytes) in &boot.loads {
            println!("loads {:7} bytes at {address:#x}", bytes.len());
        }
        println!("hands off to {:#x}", boot.hand_off);
        let image = self.folder.join("BOOT.BIN");
        println!("wrote {}, which holds keys in the clear", image.display());
        Ok(())
    }

    pub(super) fn build(&self) -> Result<Boot> {
        self.build_from(&self.partitions()?)
    }

    /// The lines of the BIF. The FSBL takes no bitstream after a program, and hands off to the
    /// first partition that it loads for the CPU, so this order matters.
    pub(super) fn partitions(&self) -> Result<Vec<String>> {
        let fixed: &[&str] = match self.chip {
            Chip::Zynq7000 => &["[bootloader] fsbl.elf", "pqlink.bit", "board.elf"],
            Chip::Zynqmp => &[
                "[bootloader, destination_cpu=a53-0] fsbl.elf",
                "[pmufw_image] pmufw.elf",
                "[destination_device=pl] pqlink.bit",
                "[destination_cpu=a53-0, exception_level=el-3] board.elf",
            ],
        };
        fs::write(self.folder.join("board.txt"), self.board.to_string())
            .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        let slots = self.slots()?.into_iter();
        let slots = slots.map(|(address, file)| format!("[load={address:#x}] {file}"));
        Ok(fixed.iter().map(|&line| line.into()).chain(slots).collect())
    }

    pub(super) fn build_from(&self, partitions: &[String]) -> Result<Boot> {
        let bif = format!("pqlink: {{\n    {}\n}}\n", partitions.join("\n    "));
        fs::write(self.folder.join("boot.bif"), bif)?;
        // This file is for its owner alone, and gets its name only once it has passed.
        let draft = tempfile::Builder::new()
            .suffix(".bin")
            .tempfile_in(&self.folder)?;
        let mut bootgen = bootgen(self.chip, &self.folder)?;
        shell::output(bootgen.args(["-image", "boot.bif", "-o"]).arg(draft.path()))?;
        let boot = self.check(&fs::read(draft.path())?)?;
        draft.persist(self.folder.join("BOOT.BIN"))?;
        Ok(boot)
    }

    /// Each provisioning slot that gets a file, with that file's name.
    fn slots(&self) -> Result<Vec<(u32, String)>> {
        let mut slots = vec![(SLOTS, "board.txt".into())];
        for peer in (1..=BOARDS).filter(|&peer| peer != self.board) {
            let file = format!("{}-{}.psk", peer.min(self.board), peer.max(self.board));
            if self.folder.join(&file).try_exists()? {
                let text = self.read(&file)?;
                let digits = text.iter().take_while(|it| it.is_ascii_hexdigit()).count();
                ensure!(
                    digits == 64 && text.len() <= SLOT_LEN as usize,
                    "{file} is not as `pqlink keygen` wrote it: the firmware needs its 64 digits \
                     first, in a file of at most {SLOT_LEN} bytes"
                );
                slots.push((SLOTS + SLOT_LEN * u32::from(peer), file));
            }
        }
        ensure!(
            slots.len() > 1,
            "{} has no key for board {}; `pqlink keygen 1-2.psk` makes the one for boards 1 and 2",
            self.folder.display(),
            self.board
        );
        Ok(slots)
    }

    fn check(&self, image: &[u8]) -> Result<Boot> {
        let partitions = partitions(self.chip, image)?;
        let [_fsbl, bitstream, program, ..] = &partitions[..] else {
            bail!("the image has only {} partitions", partitions.len());
        };
        ensure!(bitstream.is_bitstream(), "no bitstream follows the FSBL");
        // e_entry, whose low word has this place in both classes of ELF.
        let entry = word(&self.read("board.elf")?, 0x18)?;
        ensure!(
            program.execute == entry,
            "the FSBL would hand off to {:#x}, but board.elf starts at {entry:#x}",
            program.execute
        );
        if self.chip == Chip::Zynqmp {
            // The CPU in bits 11:8, AArch32 in bit 3 and the exception level in bits 2:1.
            let settings = program.attributes & 0xf0e;
            ensure!(settings == 0x106, "board.elf is not for the A53's EL3");
        }
        let loads = partitions[2..].iter().map(|it| (it.load, it.bytes.into()));
        let loads: Vec<(u32, Vec<u8>)> = loads.collect();
        for (slot, file) in self.slots()? {
            let content = self.read(&file)?;
            let mut loads = loads.iter();
            ensure!(
                loads.any(|(address, bytes)| *address == slot && bytes.starts_with(&content)),
                "the image does not put {file} at {slot:#x}"
            );
        }
        Ok(Boot {
            loads,
            hand_off: program.execute,
        })
    }

    fn read(&self, file: &str) -> Result<Vec<u8>> {
        let path = self.folder.join(file);
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }
}

/// bootgen for this chip, run in `folder`, and allowed to replace its output.
pub(super) fn bootgen(chip: Chip, folder: &Path) -> Result<Command> {
    let mut command = shell::tool("bootgen", "apt-get install xilinx-bootgen")?;
    let arch = match chip {
        Chip::Zynq7000 => "zynq",
        Chip::Zynqmp => "zynqmp",
    };
    command
        .current_dir(folder)
        .args(["-arch", arch, "-w", "on"]);
    Ok(command)
}

struct Partition<'a> {
    load: u32,
    execute: u32,
    attributes: u32,
    bytes: &'a [u8],
}

impl Partition<'_> {
    fn is_bitstream(&self) -> bool {
        self.attributes >> 4 & 7 == 2
    }
}

/// The partition header table, as in UG1283. Offsets and lengths in it count words.
fn partitions(chip: Chip, image: &[u8]) -> Result<Vec<Partition<'_>>> {
    let [load, execute, offset, attributes] = match chip {
        Chip::Zynq7000 => [0x0c, 0x10, 0x14, 0x18],
        Chip::Zynqmp => [0x18, 0x10, 0x20, 0x24],
    };
    let mut partitions = Vec::new();
    for header in (word(image, 0x9c)? as usize..).step_by(64) {
        let field = |at| word(image, header + at);
        let (start, len) = (4 * field(offset)? as usize, 4 * field(0x04)? as usize);
        if len == 0 {
            break;
        }
        partitions.push(Partition {
            load: field(load)?,
            execute: field(execute)?,
            attributes: field(attributes)?,
            bytes: image.get(start..start + len).context("a cut image")?,
        });
    }
    Ok(partitions)
}

fn word(bytes: &[u8], at: usize) -> Result<u32> {
    let word = bytes.get(at..).and_then(<[u8]>::first_chunk);
    Ok(u32::from_le_bytes(*word.context("a cut file")?))
}
