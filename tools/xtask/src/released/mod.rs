//! This checkout's `pqlink` against the released one. To add a case, list it in [`CASES`].

pub(crate) mod build;
#[allow(dead_code, reason = "it is shared with the command's tests")]
mod paths;
mod recovery;

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::Version::{Current, Released};
use crate::command;
use crate::watch::Watch;

/// What this checkout's `connect` and `listen` need in order to talk to a released peer.
const BESIDE_A_RELEASED_PEER: &str = "--datagrams";

const SERVER: &str = "00000000000000ff";
const DEVICE: &str = "00000000000000a1";

/// A case gets a folder from [`provision`], the server's version and the device's.
type Case = (&'static str, fn(&Path, Version, Version) -> Result<()>);

/// Each runs twice, with the release at either end.
const CASES: &[Case] = &[
    ("default options", default_options),
    ("entropy", entropy),
    ("restart", recovery::restart),
    ("narrow path", recovery::narrow_path),
    ("change of address", recovery::change_of_address),
    ("reboot in mid-handshake", recovery::reboot),
    #[cfg(target_os = "linux")]
    ("9600 baud", recovery::slow_line),
    ("psk", |folder, server, device| {
        echo_and_rekey(folder, server, device, |_, _| "--psk-file psk".into())
    }),
    ("pinned", |folder, server, device| {
        echo_and_rekey(folder, server, device, |own, peer| {
            format!("--root-file psk --key {own}.key --peer-key {peer}.key.pub")
        })
    }),
    ("fleet", |folder, server, device| {
        echo_and_rekey(folder, server, device, |own, _| fleet_keys(own))
    }),
    ("revocation", revoke_and_enrol_again),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Version {
    Released,
    Current,
}

impl Version {
    /// This version's `pqlink` with these space-separated arguments, run from `folder`.
    pub(crate) fn pqlink(self, folder: &Path, args: &str) -> Result<Command> {
        if self == Current {
            return command::pqlink(folder, args);
        }
        let mut command = Command::new(build::program()?);
        command.current_dir(folder).args(args.split_whitespace());
        Ok(command)
    }

    /// A `connect` or `listen` whose peer is of the other version.
    pub(crate) fn link(self, folder: &Path, args: &str) -> Result<Command> {
        match self {
            Current => self.pqlink(folder, &format!("{args} {BESIDE_A_RELEASED_PEER}")),
            Released => self.pqlink(folder, args),
        }
    }

    /// Runs a command that ends by itself, and quotes it only if it fails.
    fn run(self, folder: &Path, args: &str) -> Result<()> {
        let output = self.pqlink(folder, args)?.output()?;
        let error = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{self:?} `{args}`: {error}");
        Ok(())
    }
}

pub(crate) fn check() -> Result<()> {
    for (name, case) in CASES {
        for (server, device) in [(Released, Current), (Current, Released)] {
            let title = format!("{name}: {server:?} server, {device:?} device");
            eprintln!("{title}");
            let folder = tempfile::tempdir()?;
            provision(folder.path(), device)?;
            case(folder.path(), server, device).context(title)?;
        }
    }
    Ok(())
}

/// Makes `psk`, the issuer `ca`, and keys and credentials for `server` and `device`. The device's
/// version writes them, so each version also reads the other's files.
fn provision(folder: &Path, version: Version) -> Result<()> {
    version.run(folder, "keygen psk")?;
    version.run(folder, "ca init ca")?;
    for (name, id, role) in [("server", SERVER, "gateway"), ("device", DEVICE, "device")] {
        version.run(folder, &format!("keygen --kem mlkem768 {name}.key"))?;
        version.run(folder, &format!("{} --role {role}", issue(name, id)))?;
    }
    Ok(())
}

fn issue(name: &str, id: &str) -> String {
    format!("ca issue ca --id {id} --public-key {name}.key.pub --out {name}.cred")
}

fn fleet_keys(name: &str) -> String {
    format!(
        "--root-file ca/fleet.root --key {name}.key --credential {name}.cred \
         --issuer ca/issuer.pub --revocations ca/revocations.bin"
    )
}

fn listen(folder: &Path, version: Version, options: &str) -> Result<Command> {
    let ids = format!("--id {SERVER} --peer-id {DEVICE}");
    version.link(
        folder,
        &format!("listen --bind 127.0.0.1:0 --echo {ids} {options}"),
    )
}

fn connect(folder: &Path, version: Version, options: &str) -> Result<Command> {
    let ids = format!("--id {DEVICE} --peer-id {SERVER}");
    version.link(folder, &format!("connect {ids} --timeout 0 {options}"))
}

/// This checkout's issuer revokes the device and enrols it again, and both versions obey its lists.
fn revoke_and_enrol_again(folder: &Path, server: Version, device: Version) -> Result<()> {
    Current.run(folder, &format!("ca revoke ca --id {DEVICE}"))?;
    let mut watch = Watch::new();
    let address = watch.listen(listen(folder, server, &fleet_keys("server"))?)?;
    let options = format!("{address} {}", fleet_keys("device"));
    watch.spawn("device", connect(folder, device, &options)?)?;
    watch.until("the server to refuse the device", |name, line| {
        ensure!(!line.contains("up under"), "a revoked device got in");
        Ok((name != "device" && line.contains("revoked")).then_some(()))
    })?;
    drop(watch);

    Current.run(folder, "keygen --kem mlkem768 new.key")?;
    Current.run(folder, &(issue("new", DEVICE) + " --register-complete"))?;
    echo_and_rekey(folder, server, device, |own, _| {
        fleet_keys(if own == "device" { "new" } else { own })
    })
}

/// Sends a line and has it echoed, before and after each of two rekeys. `keys` gives a node's
/// options from its own name and its peer's.
fn echo_and_rekey(
    folder: &Path,
    server: Version,
    device: Version,
    keys: fn(&str, &str) -> String,
) -> Result<()> {
    let policy = "max_age = \"2s\"\nstressed_age = \"2s\"\n";
    std::fs::write(folder.join("policy.toml"), policy)?;
    let options = |own, peer| format!("--policy policy.toml {}", keys(own, peer));
    let mut watch = Watch::new();
    let address = watch.listen(listen(folder, server, &options("server", "device"))?)?;
    let options = format!("{address} {}", options("device", "server"));
    let (reader, mut input) = std::io::pipe()?;
    watch.spawn_reading("device", connect(folder, device, &options)?, reader.into())?;
    for epoch in 0..=2 {
        if epoch > 0 {
            let rekeyed = format!("rekeyed to epoch {epoch} ");
            watch.until(&rekeyed, |name, line| {
                Ok((name == "device" && line.contains(&rekeyed)).then_some(()))
            })?;
        }
        let record = format!("record {epoch}");
        input.write_all(format!("{record}\n").as_bytes())?;
        watch.until(&record, |_, line| Ok(line.contains(&record).then_some(())))?;
    }
    Ok(())
}

/// A released device needs no option at the server. Messages to a released server fail by name.
fn default_options(folder: &Path, server: Version, device: Version) -> Result<()> {
    let mut watch = Watch::new();
    let options = format!("--bind 127.0.0.1:0 --echo --id {SERVER} --peer-id {DEVICE}");
    let address =
        watch.listen(server.pqlink(folder, &format!("listen {options} --psk-file psk"))?)?;
    let ids = format!("--id {DEVICE} --peer-id {SERVER}");
    let words = format!("connect {address} {ids} --psk-file psk --timeout 0 --wait 3");
    std::fs::write(folder.join("input"), "reading\n")?;
    let input = std::fs::File::open(folder.join("input"))?;
    let output = device.pqlink(folder, &words)?.stdin(input).output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    let as_expected = match device {
        Released => output.status.success() && output.stdout == b"reading\n",
        Current => output.status.code() == Some(1) && log.contains("use --datagrams"),
    };
    ensure!(as_expected, "{}: {log}", output.status);
    Ok(())
}

fn entropy(folder: &Path, server: Version, device: Version) -> Result<()> {
    let mut watch = Watch::new();
    let ids = format!("--id {SERVER} --peer-id {DEVICE}");
    let words = format!("entropy serve --bind 127.0.0.1:0 {ids} --psk-file psk --stall-ms 60000");
    let address = watch.listen(server.pqlink(folder, &words)?)?;
    let ids = format!("--id {DEVICE} --peer-id {SERVER}");
    device.run(
        folder,
        &format!("entropy fetch {address} {ids} --psk-file psk --bytes 3000"),
    )
}
