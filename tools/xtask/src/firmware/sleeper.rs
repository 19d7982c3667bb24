//! The ESP32-C3's application in QEMU, from blank flash to a signed update.

use std::fs;
use std::net::UdpSocket;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serial2::SerialPort;

use super::example::ESP32C3;
use super::session::{Session, Transcript};
use crate::command::pqlink;
use crate::shell;
use crate::watch::Watch;

/// `SERVICE` stands for a UDP service's address.
pub(crate) const GATEWAY: &str = r#"
id = "ff00000000000001"
bind = "127.0.0.1:0"
udp.service = "SERVICE"
updates.folder = "updates"
[[issuer]]
public_key = "ca/issuer.pub"
revocations = "ca/revocations.bin"
credentials = "credentials"
[[fleet]]
suite = "fleet-mlkem512-chacha"
root_file = "ca/fleet.root"
key = "gateway.key"
credential = "gateway.cred"
"#;

pub(super) fn live(target: &str, show: bool) -> Result<Transcript> {
    let mut session = Session::new(&ESP32C3, target, "qemu", show)?;
    ESP32C3.make_keys(session.folder())?;
    // Held throughout, so that QEMU sees the terminal open between two commands.
    let _line = SerialPort::open(&session.port, 115_200)?;
    session.run()?;
    let provision = format!(
        "provision --serial {} --update-key vendor.pub",
        session.port
    );
    command(&session, &provision)?;
    sleep_and_resume(&mut session)?;
    renew_and_update(&mut session)?;
    session.finish()
}

fn command(session: &Session, args: &str) -> Result<()> {
    shell::run(pqlink(session.folder(), args)?.stdout(Stdio::null()))
}

/// The device dials once with its credential. From then on its session must outlive every sleep, and
/// its policy must too, or the volume of several wakes would cause no rekey. Each wake delivers a
/// message and refills the pool from `pqlink entropy serve`.
fn sleep_and_resume(session: &mut Session) -> Result<()> {
    session.serve(&mut ESP32C3.gateway(&session.port, Some(session.folder()))?)?;
    session.expect(&["up", "delivered", "suspended", "resumed", "rekeyed"])?;
    for _ in 0..3 {
        session.expect(&["resumed", "sent", "delivered", "suspended"])?;
    }
    session.expect_gateway("up under fleet-mlkem512-chacha", 1)?;
    session.expect_gateway("rekeyed to epoch 1", 1)?;
    let (handshakes, refills) = (session.count("up"), session.count("refilled"));
    ensure!(refills >= 4, "four wakes made {refills} refills");
    ensure!(
        session.count("received") >= 4,
        "the readings did not come back"
    );
    ensure!(handshakes == 1, "the device dialled {handshakes} times");
    Ok(())
}

/// `pqlink gateway` takes the server's place, with a renewed credential and an update.
fn renew_and_update(session: &mut Session) -> Result<()> {
    let (folder, service) = (session.folder().to_owned(), UdpSocket::bind("127.0.0.1:0")?);
    let config = GATEWAY.replace("SERVICE", &service.local_addr()?.to_string());
    fs::write(folder.join("gateway.toml"), config)?;
    // The emulated program takes the first byte for the version.
    fs::write(folder.join("image"), [2; 10_000])?;
    fs::create_dir(folder.join("credentials"))?;
    fs::create_dir(folder.join("updates"))?;
    command(
        session,
        "ca renew ca --id 0000000000000001 --out credentials",
    )?;
    command(
        session,
        "update sign image --key vendor --product esp32c3-sensor --version 2 --out updates/2",
    )?;
    let listening = session.serve(&mut pqlink(&folder, "gateway gateway.toml")?)?;
    let address = listening
        .find("127.0.0.1:")
        .and_then(|at| listening[at..].split([' ', ',']).next());
    let address = address.context("the gateway gave no address")?;
    let mut bridge = Watch::new();
    bridge.spawn(
        "bridge",
        pqlink(
            &folder,
            &format!("bridge --serial {} {address}", session.port),
        )?,
    )?;
    session.expect(&["resetting", "up", "installed", "suspended"])?;
    if session.count("renewed") == 0 {
        session.expect(&["renewed"])?;
    }
    Ok(())
}
