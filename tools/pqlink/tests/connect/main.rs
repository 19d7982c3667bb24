//! `pqlink keygen`, `listen`, `connect` and `demo`, as a user runs them on loopback.

mod forward;
#[path = "../../../xtask/src/released/paths.rs"]
mod paths;
mod pipes;
mod recovery;
mod rig;
#[allow(dead_code, reason = "it is shared with the fleet's tests")]
#[path = "../fleet/site.rs"]
mod site;
mod trust;

use std::io::{BufRead, BufReader, Seek, Write};
use std::net::UdpSocket;
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Output, Stdio};
use std::time::Duration;

const SERVER: &str = "--id 00000000000000a1 --peer-id 00000000000000b2";
const CLIENT: &str = "--id 00000000000000b2 --peer-id 00000000000000a1";

fn command(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pqlink"));
    command.current_dir(folder).args(words.split_whitespace());
    command
}

fn run(folder: &Path, words: &str, input: &[u8]) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input).unwrap();
    stdin.rewind().unwrap();
    command(folder, words).stdin(stdin).output().unwrap()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn folder_with(keys: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for key in keys {
        assert!(
            run(folder.path(), &format!("keygen {key}"), b"")
                .status
                .success()
        );
    }
    folder
}

/// A command that keeps running, with its input already at an end.
struct Server {
    child: Child,
    log: std::io::Lines<BufReader<ChildStderr>>,
    address: String,
}

impl Server {
    fn start(folder: &Path, words: &str) -> Self {
        let mut command = command(folder, words);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let log = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut server = Self {
            child,
            log,
            address: String::new(),
        };
        server.address = server.line("listening on ").replace("listening on ", "");
        server
    }

    fn listen(folder: &Path, options: &str) -> Self {
        Self::start(
            folder,
            &format!("listen --bind 127.0.0.1:0 {SERVER} {options}"),
        )
    }

    fn line(&mut self, part: &str) -> String {
        self.log
            .by_ref()
            .map(Result::unwrap)
            .find(|line| line.contains(part))
            .unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn listen_echoes_one_dial_after_another() {
    let folder = folder_with(&["psk", "--kem xwing a", "--kem xwing b"]);
    let pinned = |own, peer| {
        format!("--root-file psk --key {own} --peer-key {peer}.pub --suite pinned-xwing-aesgcm")
    };
    let psk = "--psk-file psk --suite psk-mlkem512-chacha".to_owned();
    for (server, client) in [(psk.clone(), psk), (pinned("a", "b"), pinned("b", "a"))] {
        let server = Server::listen(folder.path(), &format!("{server} --mtu 200 --echo"));
        for text in ["hello\n".to_owned(), "several records ".repeat(100)] {
            let output = run(
                folder.path(),
                &format!("connect {} {CLIENT} {client} --wait 2", server.address),
                text.as_bytes(),
            );
            assert!(output.status.success(), "{}", stderr(&output));
            assert_eq!(String::from_utf8_lossy(&output.stdout), text);
        }
    }
}

#[test]
fn listen_prints_what_it_receives_and_connect_moves_past_a_dead_address() {
    let folder = folder_with(&["psk"]);
    let mut server = Server::listen(folder.path(), "--psk-file psk");
    let dead = UdpSocket::bind("127.0.0.1:0").unwrap();
    let words = format!(
        "connect {} {} {CLIENT} --psk-file psk --wait 0",
        dead.local_addr().unwrap(),
        server.address
    );
    assert!(run(folder.path(), &words, b"reading\n").status.success());
    server.line("the peer closed it");
    let printed = BufReader::new(server.child.stdout.take().unwrap())
        .lines()
        .next();
    assert_eq!(printed.unwrap().unwrap(), "reading");
}

#[test]
fn an_unchanged_udp_program_gets_a_tunnel() {
    let folder = folder_with(&["psk"]);
    let [service, client] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let server = Server::listen(
        folder.path(),
        &format!("--psk-file psk --forward {}", service.local_addr().unwrap()),
    );
    let tunnel = Server::start(
        folder.path(),
        &format!(
            "connect {} {CLIENT} --psk-file psk --forward 127.0.0.1:0",
            server.address
        ),
    );
    let mut buffer = [0; 100];
    for message in [&b"sent before the link is up"[..], b""] {
        client.send_to(message, &tunnel.address).unwrap();
        service
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let (len, from) = service.recv_from(&mut buffer).unwrap();
        assert_eq!(&buffer[..len], message);
        service.send_to(b"reply", from).unwrap();
        client
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        assert_eq!(client.recv(&mut buffer).unwrap(), 5);
    }
}

#[test]
fn a_wrong_key_suite_or_id_says_what_to_check_at_both_ends() {
    let folder = folder_with(&["psk", "other"]);
    let mut server = Server::listen(folder.path(), "--psk-file psk");
    for (options, hint) in [
        (format!("{CLIENT} --psk-file other"), "same key"),
        (
            format!("{CLIENT} --psk-file psk --suite psk-xwing-chacha"),
            "check the suite",
        ),
        (
            CLIENT.replace("a1", "a2") + " --psk-file psk",
            "check its peer id",
        ),
        (
            CLIENT.replace("b2", "b3") + " --psk-file psk",
            "check the ids",
        ),
    ] {
        let output = run(
            folder.path(),
            &format!("connect {} {options} --timeout 1", server.address),
            b"x",
        );
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr(&output).contains("check the address, both ids, the suite and the key"));
        assert!(server.line("dropped").contains(hint));
    }
}

#[test]
fn keys_are_private_and_never_overwritten() {
    let folder = folder_with(&["psk", "--kem mlkem512 node"]);
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let before = (read("psk"), read("node"));
    assert!(before.0.len() == 65 && before.1.starts_with("pqlink-secret-key 1 mlkem512 "));
    std::fs::write(folder.path().join("new.pub"), "").unwrap();
    for words in [
        "keygen psk",
        "keygen --kem mlkem768 node",
        "keygen --kem mlkem768 new",
    ] {
        let output = run(folder.path(), words, b"");
        assert!(output.status.code() == Some(2) && stderr(&output).contains("never overwritten"));
    }
    assert_eq!((read("psk"), read("node")), before);
    assert_eq!(folder.path().read_dir().unwrap().count(), 4);
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let path = folder.path().join("psk");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o644)).unwrap();
        let output = run(
            folder.path(),
            &format!("listen --serial nowhere {SERVER} --psk-file psk"),
            b"",
        );
        assert!(stderr(&output).contains("others can read psk"));
    }
}

#[test]
fn a_key_file_is_read_as_editors_save_it_and_a_bad_one_is_named_without_its_digits() {
    let folder = folder_with(&["psk", "--kem mlkem512 node"]);
    let digits = std::fs::read_to_string(folder.path().join("psk"))
        .unwrap()
        .trim()
        .to_owned();
    let saved = format!(
        "\u{feff}# site A\r\n{}\r\n {} \r\n",
        &digits[..32],
        digits[32..].to_uppercase()
    );
    let saved: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(folder.path().join("saved"), saved).unwrap();
    let mut server = Server::listen(folder.path(), "--psk-file psk");
    run(
        folder.path(),
        &format!(
            "connect {} {CLIENT} --psk-file saved --wait 0",
            server.address
        ),
        b"",
    );
    assert!(server.line("").contains("up under psk-mlkem768-chacha"));

    let public = std::fs::read_to_string(folder.path().join("node.pub")).unwrap();
    let malformed = format!("pqlink-public-key 1 mlkem512 ffff{}", &public[33..]);
    for (text, options, cause) in [
        (&digits[2..], "--psk-file bad", "62 hex digits"),
        (&format!("{digits}zz"), "--psk-file bad", "no hex digit"),
        (&"0".repeat(64), "--psk-file bad", "all zeros"),
        (&public, "--psk-file bad", "it is a public key"),
        (&" ".repeat(70_000), "--psk-file bad", "over 64 KiB"),
        (
            &digits,
            "--root-file psk --key bad --peer-key node.pub",
            "not a secret key",
        ),
        (
            &malformed,
            "--root-file psk --key node --peer-key bad",
            "not a valid mlkem512 public key",
        ),
    ] {
        std::fs::write(folder.path().join("bad"), text).unwrap();
        let output = run(
            folder.path(),
            &format!("connect {} {CLIENT} {options}", server.address),
            b"",
        );
        assert_eq!(output.status.code(), Some(2));
        assert!(
            stderr(&output).contains(cause) && !stderr(&output).contains(&digits[2..20]),
            "{}",
            stderr(&output)
        );
    }
}

#[test]
fn the_demo_rekeys_and_loses_nothing_to_loss_or_a_restart() {
    let output = run(Path::new("."), "demo --json", b"");
    let results: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        output.status.success() && results["sent"] == results["delivered"],
        "{results}"
    );
    assert!(results["rekeys"].as_u64() >= Some(5));
    for key in [
        "sent",
        "resends",
        "restarts",
        "goodput_mbps",
        "latency_us_p50",
        "latency_us_p99",
        "longest_gap_ms",
    ] {
        assert!(results[key].as_f64() > Some(0.0), "{key}");
    }
}
