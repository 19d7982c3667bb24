//! Trouble on the path, with the release at one end. A link must come up wherever it did between
//! two released nodes, though it need not do so any sooner.

use std::io::Write;
use std::path::Path;
use std::sync::mpsc::channel;
use std::time::Duration;

use anyhow::Result;

use super::paths::{Fate, Relay, is_fragment};
use super::{DEVICE, SERVER, Version, connect, fleet_keys, listen};
use crate::watch::Watch;

/// A tenth of the default, which shortens all of the release's waits.
const QUICK: &str = "--retry-ms 50";
const PSK: &str = "--psk-file psk --retry-ms 50";

/// Starts a device that sends a line again and again, and returns once one has been echoed.
fn converse(folder: &Path, device: Version, options: &str) -> Result<Watch> {
    let (mut watch, (reader, mut input)) = (Watch::new(), std::io::pipe()?);
    watch.spawn_reading("device", connect(folder, device, options)?, reader.into())?;
    std::thread::spawn(move || {
        while input.write_all(b"reading\n").is_ok() {
            std::thread::sleep(Duration::from_millis(200));
        }
    });
    await_line(&mut watch, "reading")?;
    Ok(watch)
}

fn await_line(watch: &mut Watch, text: &str) -> Result<()> {
    watch.until(text, |_, line| Ok(line.contains(text).then_some(())))
}

pub(super) fn restart(folder: &Path, server: Version, device: Version) -> Result<()> {
    let mut first = Watch::new();
    let address = first.listen(listen(folder, server, PSK)?)?;
    let mut device = converse(folder, device, &format!("{address} {PSK}"))?;
    drop(first);
    let words = format!("listen --bind {address} --echo --id {SERVER} --peer-id {DEVICE} {PSK}");
    let mut second = Watch::new();
    second.listen(server.link(folder, &words)?)?;
    await_line(&mut device, "up under")?;
    await_line(&mut device, "reading")
}

/// A released node cannot make its fragments smaller, so the other end states a lower MTU.
pub(super) fn narrow_path(folder: &Path, server: Version, device: Version) -> Result<()> {
    let mtu = |version| {
        if version == Version::Current {
            "--mtu 576"
        } else {
            ""
        }
    };
    let mut watch = Watch::new();
    let address = watch.listen(listen(folder, server, &format!("{PSK} {}", mtu(server)))?)?;
    let rule = |_, it: &[u8]| {
        if it.len() > 576 {
            Fate::Drop
        } else {
            Fate::Pass
        }
    };
    let relay = Relay::start(&address.to_string(), rule);
    converse(
        folder,
        device,
        &format!("{} {PSK} {}", relay.address, mtu(device)),
    )
    .map(drop)
}

pub(super) fn change_of_address(folder: &Path, server: Version, device: Version) -> Result<()> {
    let mut watch = Watch::new();
    let address = watch.listen(listen(folder, server, PSK)?)?;
    let rule = |up, it: &[u8]| {
        if up && is_fragment(it) {
            Fate::Move
        } else {
            Fate::Pass
        }
    };
    let relay = Relay::start(&address.to_string(), rule);
    converse(folder, device, &format!("{} {PSK}", relay.address)).map(drop)
}

/// The first boot gets no further than the server's reply. The relay gives both boots one address.
pub(super) fn reboot(folder: &Path, server: Version, device: Version) -> Result<()> {
    let keys =
        |own, peer| format!("--root-file psk --key {own}.key --peer-key {peer}.key.pub {QUICK}");
    let mut watch = Watch::new();
    let address = watch.listen(listen(folder, server, &keys("server", "device"))?)?;
    let ((stalled, stall), (rebooted, reboot), mut open) = (channel(), channel(), false);
    let relay = Relay::start(&address.to_string(), move |up, datagram| {
        open |= reboot.try_recv().is_ok();
        if open || up || !is_fragment(datagram) {
            return Fate::Pass;
        }
        _ = stalled.send(());
        Fate::Drop
    });
    let options = format!("{} {}", relay.address, keys("device", "server"));
    let mut first = Watch::new();
    first.spawn("device", connect(folder, device, &options)?)?;
    stall.recv_timeout(Duration::from_secs(300))?;
    drop(first);
    rebooted.send(())?;
    converse(folder, device, &options).map(drop)
}

/// The release's timers know nothing of the line's speed, so it is given slow ones.
#[cfg(target_os = "linux")]
pub(super) fn slow_line(folder: &Path, server: Version, device: Version) -> Result<()> {
    let options = |port: &str, version, name| {
        let timers = if version == Version::Released {
            "--retry-ms 20000"
        } else {
            ""
        };
        format!("--serial {port} --baud 9600 {timers} {}", fleet_keys(name))
    };
    let ([near, far], mut watch) = (super::paths::null_modem(9600), Watch::new());
    let ids = format!("--id {SERVER} --peer-id {DEVICE}");
    let words = format!("listen --echo {ids} {}", options(&near, server, "server"));
    watch.spawn("server", server.link(folder, &words)?)?;
    await_line(&mut watch, "listening on")?;
    converse(folder, device, &options(&far, device, "device")).map(drop)
}
