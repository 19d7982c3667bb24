//! Keys and images for the examples.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::command::pqlink;
use crate::{cross, shell};

pub(crate) struct Example {
    name: &'static str,
    /// The real chip's.
    target: &'static str,
    /// The `pqlink` commands that make its keys, as in its README.
    provisioning: &'static [&'static str],
    /// The `pqlink` command that it dials, with those keys.
    gateway: &'static str,
    /// The features that a board's image may add.
    board_options: &'static str,
}

pub(crate) const STM32F407: Example = Example {
    name: "stm32f407",
    target: cross::CORTEX_M4,
    provisioning: &["keygen device.psk"],
    gateway: "listen --suite psk-mlkem512-chacha --psk-file device.psk",
    board_options: "",
};

/// The `pqlink` commands that make an issuer, its gateway and a vendor's key.
pub(crate) const FLEET_KEYS: &[&str] = &[
    "ca init ca",
    "keygen --kem mlkem512 gateway.key",
    "ca issue ca --id ff00000000000001 --role gateway --public-key gateway.key.pub --out gateway.cred",
    "update keygen vendor",
];

pub(super) const ESP32C3: Example = Example {
    name: "esp32c3",
    target: cross::RISCV32,
    provisioning: FLEET_KEYS,
    gateway: "entropy serve --stall-ms 60000 --link-key gateway.key --credential gateway.cred \
        --issuer ca/issuer.pub --root-file ca/fleet.root",
    board_options: "--features sha-engine",
};

const EMULATED: &str = "--no-default-features --features qemu";

/// One for all the examples, which then share what they have in common.
pub(crate) fn target_dir() -> PathBuf {
    shell::root().join("target/examples")
}

impl Example {
    /// Builds a program of the example for the emulator.
    pub(super) fn emulated(&self, target: &str, program: &str) -> Result<PathBuf> {
        shell::run(&mut self.cargo(target, &format!("build --bin {program} {EMULATED}"))?)?;
        // The examples' programs have the same names.
        let release = target_dir().join(target).join("release");
        let image = release.join(format!("{}-{program}.elf", self.name));
        fs::copy(release.join(program), &image)?;
        ensure!(asks_the_host(&image)?, "{image:?} has no host noise");
        Ok(image)
    }

    /// `pqlink`, echoing to this example on a serial port. The keys are those in the image, unless
    /// a `folder` has others.
    pub(super) fn gateway(&self, port: &str, folder: Option<&Path>) -> Result<Command> {
        let ids = "--id ff00000000000001 --peer-id 0000000000000001";
        let args = format!("{} --echo --serial {port} {ids}", self.gateway);
        pqlink(folder.unwrap_or(&self.keys()?), &args)
    }

    pub(super) fn lint_emulated(&self) -> Result<()> {
        let manifest = format!("examples/{}/Cargo.toml", self.name);
        shell::run(shell::cargo("fmt --check --manifest-path").arg(manifest))?;
        let board_layer = "--manifest-path ../emulator/Cargo.toml";
        [EMULATED, board_layer].iter().try_for_each(|choice| {
            let args = format!("clippy {choice} -- -D warnings");
            shell::run(&mut self.cargo(self.target, &args)?)
        })
    }

    /// Without keys there must be no image, and the message must say how to make them.
    pub(super) fn check_missing_key(&self) -> Result<()> {
        let empty = tempfile::tempdir()?;
        let mut build = self.cargo(self.target, &format!("build --lib {EMULATED}"))?;
        let output = build.env("PQLINK_KEYS", empty.path()).output()?;
        let message = String::from_utf8_lossy(&output.stderr);
        ensure!(
            !output.status.success() && message.contains("`pqlink keygen"),
            "{} did not ask for its key:\n{message}",
            self.name
        );
        Ok(())
    }

    pub(super) fn link_for_board(&self) -> Result<()> {
        let with_options = format!("clippy {} -- -D warnings", self.board_options);
        shell::run(&mut self.cargo_for_board(&with_options)?)?;
        self.for_board("board").map(drop)
    }

    /// Builds the images for the real chip, and returns one of them.
    pub(crate) fn for_board(&self, program: &str) -> Result<PathBuf> {
        shell::run(&mut self.cargo_for_board("build")?)?;
        let image = target_dir().join(self.target).join("release").join(program);
        ensure!(!asks_the_host(&image)?, "{image:?} holds the host's noise");
        Ok(image)
    }

    pub(crate) fn cargo_for_board(&self, args: &str) -> Result<Command> {
        let mut cargo = self.cargo(self.target, args)?;
        cargo
            // An address that RFC 5737 keeps for documentation. Only an emulated network has it.
            .env("PQLINK_GATEWAY", "192.0.2.1:4433")
            .env("WIFI_SSID", "example")
            .env("WIFI_PASSWORD", "not a password");
        Ok(cargo)
    }

    fn cargo(&self, target: &str, args: &str) -> Result<Command> {
        let (subcommand, rest) = args.split_once(' ').unwrap_or((args, ""));
        let mut command = cross::cargo(target, &format!("{subcommand} --locked --release {rest}"))?;
        command
            .current_dir(shell::root().join("examples").join(self.name))
            .env("CARGO_TARGET_DIR", target_dir())
            .env("PQLINK_KEYS", self.keys()?);
        Ok(command)
    }

    /// Made once and then kept, since new keys mean linking again.
    pub(crate) fn keys(&self) -> Result<PathBuf> {
        let all = target_dir().join("keys");
        let keys = all.join(self.name);
        if !keys.is_dir() {
            fs::create_dir_all(&all)?;
            let draft = tempfile::tempdir_in(&all)?;
            self.make_keys(draft.path())?;
            fs::rename(draft.path(), &keys)?;
        }
        Ok(keys)
    }

    pub(super) fn make_keys(&self, folder: &Path) -> Result<()> {
        let run = |args: &&str| shell::run(pqlink(folder, args)?.stdout(Stdio::null()));
        self.provisioning.iter().try_for_each(run)
    }
}

pub(crate) fn asks_the_host(image: &Path) -> Result<bool> {
    const SOURCE: &[u8] = b"/dev/urandom";
    let bytes = fs::read(image)?;
    Ok(bytes.windows(SOURCE.len()).any(|window| window == SOURCE))
}
