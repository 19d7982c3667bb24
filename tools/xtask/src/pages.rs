//! Runs the manual's walk-throughs, as they are printed, in an empty folder.
//!
//! A fenced block marked `bash` is run, and one marked `file=PATH` is saved there. A block marked
//! `after=PAGE#SECTION` follows the blocks of that section.

use std::net::{TcpListener, UdpSocket};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::{command, cross, shell};

/// The pages' ports, which are replaced by free ones.
const TCP_PORTS: [&str; 2] = ["18830", "19100"];
const UDP_PORTS: [&str; 2] = ["14431", "14432"];
/// Those that the tutorials do without.
const FLEET_PORTS: [&str; 2] = ["19100", "14432"];

/// Stops at the first failure, and leaves nothing running.
const PREAMBLE: &str = "set -eux -o pipefail\ntrap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n";

pub(crate) fn check_fleet() -> Result<()> {
    follow("guides/fleet.md", |_| Ok(()))
}

pub(crate) fn check_tutorials() -> Result<()> {
    follow("guides/tutorial.md", |bash| {
        // This adds to the page's flags, where `RUSTFLAGS` would replace them.
        let flags = cross::rustflags(cross::RISCV32)?.join(" ");
        bash.env("CARGO_TARGET_RISCV32IMC_UNKNOWN_NONE_ELF_RUSTFLAGS", flags);
        Ok(())
    })?;
    follow("guides/tutorial-c.md", |bash| {
        bash.env("CFLAGS", "-Wall -Wextra -Wconversion -Wshadow -Werror");
        cross::for_inner_cargo(cross::CORTEX_M4, bash).map(drop)
    })
}

fn follow(page: &str, prepare: impl FnOnce(&mut Command) -> Result<()>) -> Result<()> {
    shell::tool(
        "mosquitto_sub",
        "apt-get install mosquitto mosquitto-clients",
    )?;
    let programs = command::program()?.with_file_name("");
    let path = env::var_os("PATH").unwrap_or_default();
    let path = [programs]
        .into_iter()
        .chain(env::split_paths(&path))
        .chain(["/usr/sbin".into()]);

    let folder = tempfile::tempdir()?;
    let transcript = folder.path().join("transcript.log");
    let log = fs::File::create(&transcript)?;
    // `timeout` signals the whole process group.
    let mut bash = Command::new("timeout");
    prepare(&mut bash)?;
    let status = bash
        .args(["420", "bash", "-c", &on_free_ports(page, script(page)?)?])
        .env("PQLINK", shell::root())
        .env_remove("CARGO_TARGET_DIR")
        .env("PATH", env::join_paths(path)?)
        .current_dir(&folder)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()?;
    if !status.success() {
        let transcript = fs::read_to_string(transcript)?;
        let folder = folder.keep();
        bail!(
            "{transcript}\n{page} ended with {status}; see {}",
            folder.display()
        );
    }
    Ok(())
}

fn script(page: &str) -> Result<String> {
    let path = shell::root().join("docs").join(page);
    let mut script = String::new();
    for (marks, text) in blocks(&fs::read_to_string(&path)?) {
        let value = |key| marks.split(' ').find_map(|mark| mark.strip_prefix(key));
        if let Some((page, name)) = value("after=").and_then(|it| it.split_once('#')) {
            let page = fs::read_to_string(path.with_file_name(page))?;
            let is_named = |it: &&str| {
                it.to_lowercase()
                    .replace(' ', "-")
                    .starts_with(&format!("{name}\n"))
            };
            let section = page
                .split("\n## ")
                .find(is_named)
                .context("no such section")?;
            script.extend(blocks(section).map(|(_, text)| text));
        }
        match value("file=") {
            Some(file) => script += &format!("cat > {file} <<'END_OF_FILE'\n{text}END_OF_FILE\n"),
            None if marks.starts_with("bash") => script += text,
            None => {}
        }
    }
    ensure!(!script.is_empty(), "{page} has no commands");
    Ok(script)
}

/// Each fenced block's first line, and the rest.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|it| it.split_once('\n'))
}

fn on_free_ports(page: &str, mut script: String) -> Result<String> {
    // All are held at once, so that they differ.
    let tcp = TCP_PORTS.map(|_| TcpListener::bind("127.0.0.1:0"));
    let udp = UDP_PORTS.map(|_| UdpSocket::bind("127.0.0.1:0"));
    let tcp_ports = tcp.iter().map(|it| it.as_ref().ok()?.local_addr().ok());
    let udp_ports = udp.iter().map(|it| it.as_ref().ok()?.local_addr().ok());
    for (printed, free) in TCP_PORTS
        .iter()
        .chain(&UDP_PORTS)
        .zip(tcp_ports.chain(udp_ports))
    {
        let expected = page.contains("fleet") || !FLEET_PORTS.contains(printed);
        ensure!(
            !expected || script.contains(printed),
            "{page} no longer uses port {printed}"
        );
        script = script.replace(
            printed,
            &free.context("no port is free")?.port().to_string(),
        );
    }
    Ok(PREAMBLE.to_owned() + &script)
}
