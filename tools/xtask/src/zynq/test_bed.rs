//! Boards and `pqlink` on one emulated Ethernet. Each board starts from its own BOOT.BIN, with QEMU's
//! loader in the place of the FSBL.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::boot::{Boot, Recipe};
use super::hub::Hub;
use super::{Chip, fields, stand_ins};
use crate::command::pqlink;
use crate::figures::Figures;
use crate::watch::Watch;
use crate::{qemu, shell};

/// The board that is `pqlink listen --echo`.
const HOST: u8 = 4;
/// A ZynqMP's board 1 starts at EL3, as after the FSBL. Boards 2 and 3 start at EL2 and EL1.
const LEVELS: [&str; 3] = [
    "secure=on,virtualization=on",
    "virtualization=on",
    "secure=off",
];

pub(super) struct Bed {
    chip: Chip,
    /// The boards that share a key.
    pairs: &'static [(u8, u8)],
    folder: TempDir,
}

impl Bed {
    pub(super) fn new(chip: Chip, pairs: &'static [(u8, u8)]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        stand_ins::write(chip, folder.path())?;
        for (a, b) in pairs {
            shell::run(&mut pqlink(folder.path(), &format!("keygen {a}-{b}.psk"))?)?;
        }
        Ok(Self {
            chip,
            pairs,
            folder,
        })
    }

    /// The recipe that boots `image` on this board.
    pub(super) fn recipe(&self, image: &Path, board: u8) -> Result<Recipe> {
        fs::copy(image, self.folder.path().join("board.elf"))?;
        Ok(Recipe {
            chip: self.chip,
            folder: self.folder.path().into(),
            board,
        })
    }

    fn machine(&self, boot: &Boot, board: u8) -> Result<Command> {
        let mut machine = qemu::empty_machine(self.chip.target())?;
        machine.current_dir(self.folder.path());
        match self.chip {
            Chip::Zynq7000 => machine.args(["-serial", "null"]),
            Chip::Zynqmp => machine.args(["-machine", LEVELS[usize::from(board) - 1]]),
        };
        for (address, bytes) in &boot.loads {
            let file = format!("board-{board}-at-{address:x}");
            fs::write(self.folder.path().join(&file), bytes)?;
            let loader = format!("loader,file={file},addr={address},force-raw=on");
            machine.args(["-device", &loader]);
        }
        let hand_off = format!("loader,addr={},cpu-num=0", boot.hand_off);
        machine.args(["-device", &hand_off, "-serial", "stdio"]);
        Ok(machine)
    }

    /// Boots board 1 alone, which must halt with these words.
    pub(super) fn halts(&self, boot: &Boot, words: &str) -> Result<()> {
        let mut watch = Watch::new();
        watch.spawn("1", self.machine(boot, 1)?)?;
        watch.until(&format!("a halt with \"{words}\""), |_, line| {
            let halted = line.starts_with("halted");
            ensure!(!halted || line.contains(words), "another halt");
            Ok(halted.then_some(()))
        })
    }

    /// Runs until data has flowed each way on every link after its second rotation, and every
    /// board's GEM has counted traffic. Returns the most memory that any board reported.
    pub(super) fn run(&self, show: bool) -> Result<Figures> {
        let (image, mut watch) = (self.chip.image("qemu")?, Watch::new());
        let hub = Hub::start(watch.listen(pqlink(
            self.folder.path(),
            "listen --bind 127.0.0.1:0 --echo --id 0000020000000004 --peer-id 0000020000000001 \
             --psk-file 1-4.psk --suite psk-mlkem768-aesgcm --mtu 1472 --retry-ms 100",
        )?)?)?;
        let ends = self.pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
        let ends = ends.filter(|&(own, _)| own != HOST);
        let mut links: BTreeMap<_, Progress> = ends
            .map(|(own, peer)| ((own.to_string(), format!("board {peer}")), <_>::default()))
            .collect();
        let mut uncounted: BTreeSet<_> = links.keys().map(|(own, _)| own.clone()).collect();
        for name in &uncounted {
            let board = name.parse()?;
            let mut machine = self.machine(&self.recipe(&image, board)?.build()?, board)?;
            machine.arg("-nic").arg(hub.nic()?);
            watch.spawn(name, machine)?;
        }

        let mut memory = Figures::new();
        watch.until("every link to rotate twice", |name, line| {
            ensure!(!line.starts_with("halted"), "board {name} halted");
            if let Some(sizes) = fields(line, "memory: ") {
                for (key, size) in sizes {
                    let most = memory.entry(key).or_default();
                    *most = most.max(size);
                }
                return Ok(None);
            } else if show && !line.starts_with("qemu") {
                println!("{name}> {line}");
            }
            // A second of streaming; a counter read in the wrong mode would be far outside this.
            if fields(line, "wire: ").is_some_and(|wire| (2e4..1e8).contains(&wire["bytes"])) {
                uncounted.remove(name);
            } else if let Some((peer, text)) = line.split_once(": ")
                && let Some(link) = links.get_mut(&(name.into(), peer.into()))
            {
                link.read(text)?;
            }
            Ok((uncounted.is_empty() && links.values().all(|link| link.done)).then_some(()))
        })?;
        Ok(memory)
    }
}

/// What one board has said of its link to another.
#[derive(Default)]
struct Progress {
    /// The fewer of its messages received and delivered, by the time that it had seen two rotations.
    received_at_second_key: Option<f64>,
    done: bool,
}

impl Progress {
    fn read(&mut self, line: &str) -> Result<()> {
        let Some(status) = fields(line, "").filter(|it| it.contains_key("garbled")) else {
            return Ok(());
        };
        ensure!(status["garbled"] == 0.0, "a message's data was wrong");
        let received = status["received"].min(status["delivered"]);
        if let Some(before) = self.received_at_second_key {
            self.done |= received > before;
        } else if status["epoch"] >= 2.0 {
            self.received_at_second_key = Some(received);
        }
        Ok(())
    }
}
