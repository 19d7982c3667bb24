//! The STM32F407's own images in Renode, against `pqlink gateway`.

mod machine;
mod router;
pub(crate) mod update;

use std::fs;
use std::net::UdpSocket;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::machine::{Machine, binary};
use self::router::Router;
use crate::command::pqlink;
use crate::firmware::STM32F407;
use crate::watch::Watch;

/// The `board` image, as `check boards` links it, through faults at start-up and then in service.
pub(crate) fn check() -> Result<()> {
    update::lint()?;
    let image = binary(&STM32F407.for_board("board")?)?;
    let (folder, service, router) = (tempfile::tempdir()?, Service::new()?, Router::start()?);
    let folder = folder.path();
    fs::copy(
        STM32F407.keys()?.join("device.psk"),
        folder.join("device.psk"),
    )?;
    let peer = "soft_key_age = '5s'\n\
        [[peer]]\nid = '0000000000000001'\nsuite = 'psk-mlkem512-chacha'\npsk_file = 'device.psk'";
    service.configure(folder, peer)?;
    let mut gateway = start_gateway(folder, &router)?;
    let mut board = Machine::new(&[(0, &image)], &router)?;

    // A slow core, so that the seconds of spinning cost the host little.
    eprintln!("without the PHY's clock, the watchdog resets the chip");
    board.run(&[
        "cpu PerformanceInMips 1",
        "ethernet HasClock false",
        "start",
    ])?;
    board.expect("reset")?;

    eprintln!("with a generator that keeps failing, it sends nothing");
    board.run(&[
        "pause",
        "rng SeedErrors 1000000",
        "ethernet HasClock true",
        "machine Reset",
        "start",
    ])?;
    board.expect("seed error")?;
    board.expect("reset")?;
    ensure!(router.frames() == 0, "the board went on without randomness");

    eprintln!("it recovers from seed and clock errors, takes a lease, and sends its temperature");
    // At 3 V, 1,177 is half way between the two calibrated points, and 891 as far below the first.
    board.run(&[
        "pause",
        "rng SeedErrors 2",
        "rng ClockErrors 2",
        "adc Sensor 1177",
        "machine Reset",
    ])?;
    board.tell(&["cpu PerformanceInMips 168", "start"])?;
    for error in ["seed error", "seed error", "clock error", "clock error"] {
        board.expect(error)?;
    }
    service.readings(1..=3, "+070.0")?;

    eprintln!("it rekeys");
    gateway.until("a rekey", |_, line| {
        Ok(line.contains("rekeyed").then_some(()))
    })?;

    eprintln!("after a reset it dials again");
    board.run(&["pause", "adc Sensor 891", "machine Reset", "start"])?;
    service.skip_to("sequence=0000000001 temp=-010.0\n")?;
    service.readings(2..=2, "-010.0")?;

    // The board is paused so that a slow host cannot fill its outbox. Twelve readings outlast its watchdog.
    eprintln!("it loses no reading when the gateway is killed and restarted");
    board.run(&["pause"])?;
    router.forward_to(None);
    drop(gateway);
    let _gateway = start_gateway(folder, &router)?;
    board.run(&["start"])?;
    service.readings(3..=12, "-010.0")?;
    board.run(&["pause"])
}

fn start_gateway(folder: &Path, router: &Router) -> Result<Watch> {
    let mut watch = Watch::new();
    let address = watch.listen(pqlink(folder, "gateway gateway.toml --log debug")?)?;
    router.forward_to(Some(address));
    Ok(watch)
}

/// What the gateway hands its devices' data to.
struct Service(UdpSocket);

impl Service {
    fn new() -> Result<Self> {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.set_read_timeout(Some(Duration::from_secs(180)))?;
        Ok(Self(socket))
    }

    fn address(&self) -> Result<String> {
        Ok(self.0.local_addr()?.to_string())
    }

    /// Discards what has come so far.
    fn flush(&self) -> Result<()> {
        self.0.set_nonblocking(true)?;
        while self.0.recv(&mut []).is_ok() {}
        Ok(self.0.set_nonblocking(false)?)
    }

    fn configure(&self, folder: &Path, rest: &str) -> Result<()> {
        let service = self.address()?;
        let text = format!(
            "id = 'ff00000000000001'\nbind = '127.0.0.1:0'\n{rest}\n[udp]\nservice = '{service}'\n"
        );
        Ok(fs::write(folder.join("gateway.toml"), text)?)
    }

    fn next_text(&self) -> Result<String> {
        Ok(String::from_utf8(self.next()?)?)
    }

    fn next(&self) -> Result<Vec<u8>> {
        let mut buffer = [0; 2048];
        loop {
            let len = self.0.recv(&mut buffer).context("no reading came")?;
            // The envelope: its version, the kind for data, and the device's id.
            if let Some(data) = buffer[..len].strip_prefix(&[1, 0, 0, 0, 0, 0, 0, 0, 0, 1]) {
                return Ok(data.into());
            }
        }
    }

    /// Passes over readings until one that holds this text.
    fn skip_to(&self, text: &str) -> Result<()> {
        for _ in 0..600 {
            if self.next_text()?.contains(text) {
                return Ok(());
            }
        }
        anyhow::bail!("no reading said {text:?}")
    }

    /// These come next, in order. One that a killed gateway had not acknowledged may come again.
    fn readings(&self, sequence: impl Iterator<Item = u32>, temperature: &str) -> Result<()> {
        for number in sequence {
            let expected = format!("sequence={number:010} temp={temperature}\n");
            let mut later = (0..9).map(|_| self.next_text());
            let reading =
                later.find(|it| !matches!(it, Ok(it) if it[..19] < expected[..19] && number > 1));
            let reading = reading.context("the board keeps repeating itself")??;
            ensure!(reading == expected, "got {reading:?}, not {expected:?}");
        }
        Ok(())
    }
}
