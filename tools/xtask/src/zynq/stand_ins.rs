//! Files in the shape of those that AMD's tools make, which is all that bootgen needs. None runs.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::Chip;
use crate::shell;

/// What starts every bitstream's commands (UG470, "Sync Word").
pub(super) const SYNC: u32 = 0xaa99_5566;

/// Writes fsbl.elf, pmufw.elf and pqlink.bit.
pub(super) fn write(chip: Chip, folder: &Path) -> Result<()> {
    let (on_chip_memory, part) = match chip {
        Chip::Zynq7000 => ("0", "7z020clg400"),
        Chip::Zynqmp => ("0xfffc0000", "xczu4ev-sfvc784-1-i"),
    };
    fs::write(folder.join("filler"), [0; 64])?;
    for (file, address) in [("fsbl.elf", on_chip_memory), ("pmufw.elf", "0xffdc0000")] {
        shell::run(
            shell::tool("arm-none-eabi-ld", "apt-get install binutils-arm-none-eabi")?
                .current_dir(folder)
                .args(["-N", "-b", "binary", "filler", "-e", address, "-o", file])
                .arg(format!("--section-start=.data={address}")),
        )?;
    }

    let mut bit = hex::decode("00090ff00ff00ff00ff0000001")?;
    for (key, text) in (b'a'..).zip(["pqlink", part, "2026/01/01", "00:00:00"]) {
        bit.extend([key, 0, text.len() as u8 + 1]);
        bit.extend(text.bytes().chain([0]));
    }
    const NO_OPERATION: u32 = 0x2000_0000;
    let words = [
        &[!0; 8][..],
        &[0xbb, 0x1122_0044, !0, !0, SYNC],
        &[NO_OPERATION; 19],
    ]
    .concat();
    bit.push(b'e');
    bit.extend((4 * words.len() as u32).to_be_bytes());
    bit.extend(words.iter().flat_map(|word| word.to_be_bytes()));
    Ok(fs::write(folder.join("pqlink.bit"), bit)?)
}
