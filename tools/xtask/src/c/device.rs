//! The C device, from blank flash to a signed update, against the real gateway.

use std::fs;
use std::net::UdpSocket;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{link_with_all_features, sanitized};
use crate::command::pqlink;
use crate::watch::Watch;
use crate::{firmware, shell};

pub(super) fn check() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, service) = (folder.path(), UdpSocket::bind("127.0.0.1:0")?);
    link_with_all_features("examples/c/device.c", &folder.join("device"))?;
    let run = |args: &str| shell::run(pqlink(folder, args)?.stdout(Stdio::null()));
    let image = Vec::from_iter((0..50_001u32).map(|at| (at % 251) as u8));
    fs::write(folder.join("image"), &image)?;
    let config = firmware::GATEWAY.replace("SERVICE", &service.local_addr()?.to_string());
    fs::write(folder.join("gateway.toml"), config)?;
    fs::create_dir(folder.join("credentials"))?;
    fs::create_dir(folder.join("updates"))?;
    run("ca init ca")?;
    run("keygen --kem mlkem512 gateway.key")?;
    run(
        "ca issue ca --id ff00000000000001 --role gateway --public-key gateway.key.pub --out gateway.cred",
    )?;
    run("update keygen vendor")?;

    // The first boot is provisioned, and then dials a port at which nothing answers.
    let mut first = Watch::new();
    first.spawn("device", device(folder, service.local_addr()?.port(), 1))?;
    let line = first.until("its serial line", |_, line| {
        Ok(line.strip_prefix("provision me on ").map(String::from))
    })?;
    run(&format!(
        "provision --serial {line} --update-key vendor.pub"
    ))?;
    says(&mut first, &["queued a reading"])?;
    drop(first);

    run("ca renew ca --id 0000000000000001 --out credentials")?;
    run("ca revoke ca --deny-id 00000000000000ee")?;
    run("update sign image --key vendor --product c-sensor --version 2 --out updates/2")?;
    let mut gateway = Watch::new();
    let port = gateway
        .listen(pqlink(folder, "gateway gateway.toml")?)?
        .port();
    let mut second = Watch::new();
    second.spawn("device", device(folder, port, 1))?;
    says(
        &mut second,
        &[
            "revocation list 2 is in force",
            "an image is ready to start",
        ],
    )?;
    drop(second);
    ensure!(
        fs::read(folder.join("slot.bin"))?.starts_with(&image),
        "the slot holds another image"
    );
    let mut third = Watch::new();
    third.spawn("device", device(folder, port, 2))?;
    says(&mut third, &["update 2 is installed"])?;
    gateway.until("the renewal", |_, line| {
        Ok(line.contains("serial=3").then_some(()))
    })?;

    // The first boot's reading has waited in flash.
    service.set_read_timeout(Some(Duration::from_secs(60)))?;
    let (mut datagram, mut readings) = ([0; 2048], 0);
    while readings < 3 {
        let (len, _) = service
            .recv_from(&mut datagram)
            .context("a reading was lost")?;
        readings += usize::from(datagram[..len].ends_with(b"reading"));
    }
    Ok(())
}

fn device(folder: &Path, port: u16, version: u8) -> Command {
    let mut device = sanitized(&folder.join("device"), folder);
    device.args([port.to_string(), version.to_string()]);
    device
}

/// Waits for each of these lines, in any order.
fn says(watch: &mut Watch, lines: &[&str]) -> Result<()> {
    let mut awaited = lines.to_vec();
    watch.until(&lines.join(", "), |_, line| {
        awaited.retain(|it| *it != line);
        Ok(awaited.is_empty().then_some(()))
    })
}
