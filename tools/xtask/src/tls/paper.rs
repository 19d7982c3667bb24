//! The entropy-service paper's system: the ESP32-C3 example in QEMU, against `pqlink entropy serve`.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Site;
use crate::watch::Watch;
use crate::{cross, firmware, qemu, shell};

const EMULATED: &str = "--no-default-features --features qemu";

pub(super) fn check(site: &Site) -> Result<()> {
    for (keys, outcome) in [("own", "refilled\t"), ("other", "untrusted\t")] {
        let said = run(site, keys)?;
        ensure!(
            said.contains(outcome),
            "under the {keys} authority:\n{said}"
        );
    }
    shell::run(&mut shell::cargo(
        "fmt --check --manifest-path examples/esp32c3/dtls/Cargo.toml",
    ))?;
    for args in [
        &format!("clippy {EMULATED} -- -D warnings"),
        "clippy -- -D warnings",
        "build",
    ] {
        shell::run(&mut cargo(site, args)?)?;
    }
    let image = firmware::target_dir()
        .join(cross::RISCV32)
        .join("release/dtls-board");
    ensure!(
        !firmware::asks_the_host(&image)?,
        "{image:?} holds the host's noise"
    );
    Ok(())
}

pub(crate) fn show() -> Result<()> {
    println!("what\tdetail\tinstructions\tlongest call\tstack");
    print!("{}", run(&Site::new()?, "own")?);
    Ok(())
}

fn cargo(site: &Site, args: &str) -> Result<Command> {
    let (subcommand, rest) = args.split_once(' ').unwrap_or((args, ""));
    let mut command = cross::cargo(
        cross::RISCV32,
        &format!("{subcommand} --locked --release {rest}"),
    )?;
    command
        .current_dir(shell::root().join("examples/esp32c3/dtls"))
        .env("CARGO_TARGET_DIR", firmware::target_dir())
        .env("PQLINK_KEYS", site.keys.join("own"))
        // An address that RFC 5737 keeps for documentation. The board's image is never run.
        .env("PQLINK_SERVER", "192.0.2.1:5684")
        .env("WIFI_SSID", "example")
        .env("WIFI_PASSWORD", "not a password");
    Ok(command)
}

/// What the device reports when the server has these keys.
pub(super) fn run(site: &Site, keys: &str) -> Result<String> {
    shell::run(&mut cargo(site, &format!("build {EMULATED}"))?)?;
    let image = firmware::target_dir()
        .join(cross::RISCV32)
        .join("release/dtls-qemu");
    let (mut watch, folder) = (Watch::new(), tempfile::tempdir()?);
    let server = watch.listen(site.serve("--dtls", keys))?;
    let path = folder.path().join("uart");
    let listener = UnixListener::bind(&path)?;
    std::thread::spawn(move || relay(listener.accept()?.0, server));
    let mut machine = qemu::machine(cross::RISCV32, &image)?;
    machine
        .arg("-serial")
        .arg(format!("unix:{}", path.display()));
    qemu::output(&mut machine, Duration::from_secs(180))
}

/// Carries the UART's COBS frames to the server as datagrams, and back, until the UART closes.
fn relay(uart: UnixStream, server: SocketAddr) -> Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.connect(server)?;
    let (from_server, mut to_device) = (socket.try_clone()?, uart.try_clone()?);
    std::thread::spawn(move || -> Result<()> {
        let mut datagram = [0; 2048];
        loop {
            let len = from_server.recv(&mut datagram)?;
            to_device.write_all(&[&[0][..], &cobs::encode_vec(&datagram[..len]), &[0]].concat())?;
        }
    });
    for frame in BufReader::new(uart).split(0) {
        if let Ok(datagram) = cobs::decode_vec(&frame?) {
            socket.send(&datagram)?;
        }
    }
    Ok(())
}
