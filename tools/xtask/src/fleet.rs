//! Runs the commands of `docs/guides/fleet.md`, as they are printed, in an empty folder.

use std::net::{TcpListener, UdpSocket};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::{command, shell};

/// The page's ports, which are replaced by free ones.
const TCP_PORTS: [&str; 2] = ["18830", "19100"];
const UDP_PORTS: [&str; 2] = ["14431", "14432"];

/// Stops at the first failure, and leaves nothing running.
const PREAMBLE: &str = "set -eux -o pipefail\ntrap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n";

pub(crate) fn check() -> Result<()> {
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
    let status = Command::new("timeout")
        .args(["300", "bash", "-c", &script()?])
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
            "{transcript}\nthe walk-through ended with {status}; see {}",
            folder.display()
        );
    }
    Ok(())
}

fn script() -> Result<String> {
    let page = fs::read_to_string(shell::root().join("docs/guides/fleet.md"))?;
    let blocks = page.split("```bash\n").skip(1);
    let mut script: String = blocks.filter_map(|rest| rest.split("```").next()).collect();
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
        ensure!(
            script.contains(printed),
            "the page no longer uses port {printed}"
        );
        script = script.replace(
            printed,
            &free.context("no port is free")?.port().to_string(),
        );
    }
    Ok(PREAMBLE.to_owned() + &script)
}
