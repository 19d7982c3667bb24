//! `examples/zynqmp`: three boards and `pqlink` on one emulated Ethernet, and the A53's figures.

mod hub;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::hub::Hub;
use crate::command::pqlink;
use crate::figures::Figures;
use crate::firmware::{asks_the_host, target_dir};
use crate::watch::Watch;
use crate::{cross, limits, qemu, shell};

/// The pairs that share a key. Board 4 is `pqlink listen --echo`.
const PAIRS: [(u8, u8); 4] = [(1, 2), (1, 3), (2, 3), (1, 4)];
/// Each board is started at another exception level: 1, 2 and 3.
const MACHINES: [&str; 3] = [
    "secure=off",
    "virtualization=on",
    "secure=on,virtualization=on",
];
const SLOTS: u32 = 0x80_0000;

pub(crate) fn check() -> Result<()> {
    shell::run(&mut shell::cargo(
        "fmt --check --manifest-path examples/zynqmp/Cargo.toml",
    ))?;
    shell::run(&mut shell::cargo(
        "test --locked --package pl-drivers --features smoltcp --test gem",
    ))?;
    cargo("clippy", "-- -D warnings")?;
    for (program, emulated) in [("board", false), ("pl", false), ("qemu", true)] {
        let found = asks_the_host(&image(program)?)?;
        ensure!(
            found == emulated,
            "the host's noise in `{program}`: {found}"
        );
    }
    asks_for_keys()?;
    limits::check(&figures()?, limits::CORTEX_A53)
}

pub(crate) fn show() -> Result<()> {
    test_bed(true).map(drop)
}

/// The A53's rows of the `firmware` group.
pub(crate) fn figures() -> Result<Figures> {
    let mut figures = test_bed(false)?;
    figures.insert("ram".into(), figures["static_ram"] + figures["stack"]);
    let mut machine = qemu::machine(cross::AARCH64, &image("cost")?)?;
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

fn cargo(subcommand: &str, args: &str) -> Result<()> {
    shell::run(
        cross::cargo(
            cross::AARCH64,
            &format!("{subcommand} --locked --release {args}"),
        )?
        .current_dir(shell::root().join("examples/zynqmp"))
        .env("CARGO_TARGET_DIR", target_dir()),
    )
}

fn image(program: &str) -> Result<PathBuf> {
    cargo("build", &format!("--quiet --bin {program}"))?;
    Ok(target_dir()
        .join(cross::AARCH64)
        .join("release")
        .join(program))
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

/// A machine whose loader puts these files of `directory` in the firmware's provisioning slots.
fn board(image: &Path, directory: &Path, number: u8, keys: &[(u8, String)]) -> Result<Command> {
    let mut machine = qemu::machine(cross::AARCH64, image)?;
    machine.current_dir(directory).args(["-serial", "stdio"]);
    machine.args(["-machine", MACHINES[usize::from(number) - 1]]);
    fs::write(directory.join(number.to_string()), number.to_string())?;
    for (slot, file) in keys.iter().chain([&(0, number.to_string())]) {
        let address = SLOTS + 256 * u32::from(*slot);
        machine.args([
            "-device",
            &format!("loader,file={file},addr={address},force-raw=on"),
        ]);
    }
    Ok(machine)
}

fn asks_for_keys() -> Result<()> {
    let (directory, mut watch) = (tempfile::tempdir()?, Watch::new());
    watch.spawn("1", board(&image("qemu")?, directory.path(), 1, &[])?)?;
    watch.until("a board without keys to halt", |_, line| {
        Ok((line.starts_with("halted") && line.contains("`pqlink keygen`")).then_some(()))
    })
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

/// Runs until data has flowed each way on every link after its second rotation, and every board's
/// GEM has counted traffic. Returns the most memory that any board reported.
fn test_bed(show: bool) -> Result<Figures> {
    let (image, directory) = (image("qemu")?, tempfile::tempdir()?);
    let (directory, mut watch) = (directory.path(), Watch::new());
    let mut keys = BTreeMap::<u8, Vec<_>>::new();
    for (a, b) in PAIRS {
        let file = format!("{a}-{b}.psk");
        shell::run(&mut pqlink(directory, &format!("keygen {file}"))?)?;
        keys.entry(a).or_default().push((b, file.clone()));
        keys.entry(b).or_default().push((a, file));
    }
    let hub = Hub::start(watch.listen(pqlink(
        directory,
        "listen --bind 127.0.0.1:0 --echo --id 0000020000000004 --peer-id 0000020000000001 \
         --psk-file 1-4.psk --suite psk-mlkem768-aesgcm --mtu 1472 --retry-ms 100",
    )?)?)?;
    let (mut links, mut uncounted) = (BTreeMap::new(), Vec::new());
    for number in 1..=3 {
        let (name, keys) = (number.to_string(), &keys[&number]);
        let mut machine = board(&image, directory, number, keys)?;
        machine.arg("-nic").arg(hub.nic()?);
        watch.spawn(&name, machine)?;
        for (peer, _) in keys {
            links.insert((name.clone(), format!("board {peer}")), Progress::default());
        }
        uncounted.push(name);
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
            uncounted.retain(|other| other != name);
        } else if let Some((peer, text)) = line.split_once(": ")
            && let Some(link) = links.get_mut(&(name.into(), peer.into()))
        {
            link.read(text)?;
        }
        Ok((uncounted.is_empty() && links.values().all(|link| link.done)).then_some(()))
    })?;
    Ok(memory)
}
