//! Commands whose input and output belong to the test.

use std::io::{Read, Write};
use std::net::UdpSocket;
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::thread::{self, JoinHandle};

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::site::{PATIENCE, PQLINK, Running, Site};
use crate::{CLIENT, SERVER};

pub(crate) const PSK: &str = "--psk-file psk";

/// With `psk`, an issuer, and keys and credentials for `server` and `device`.
pub(crate) fn site() -> Site {
    let site = Site::new();
    site.ok("keygen psk");
    site.enrol("server", 0xa1, "--role gateway");
    site.enrol("device", 0xb2, "");
    site
}

pub(crate) fn fleet(name: &str) -> String {
    format!(
        "--root-file ca/fleet.root --key {name}.key --credential {name}.cred --issuer ca/issuer.pub"
    )
}

pub(crate) fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    ChaCha8Rng::seed_from_u64(len as u64).fill_bytes(&mut bytes);
    bytes
}

pub(crate) fn socket() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// A command whose standard input and output are the test's.
pub(crate) struct End {
    pub(crate) process: Running,
    pub(crate) input: Option<ChildStdin>,
    pub(crate) output: Option<ChildStdout>,
}

impl End {
    pub(crate) fn start(site: &Site, words: &str) -> Self {
        let mut command = site.command(PQLINK, words);
        let mut process = Running::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        Self {
            input: process.child.stdin.take(),
            output: process.child.stdout.take(),
            process,
        }
    }

    /// Also returns its address.
    pub(crate) fn listen(site: &Site, options: &str) -> (Self, String) {
        Self::listen_at(site, "127.0.0.1:0", options)
    }

    pub(crate) fn listen_at(site: &Site, address: &str, options: &str) -> (Self, String) {
        let end = Self::start(site, &format!("listen --bind {address} {SERVER} {options}"));
        let address = end.process.expect("listening on ");
        (end, address)
    }

    pub(crate) fn connect(site: &Site, address: &str, options: &str) -> Self {
        Self::start(site, &format!("connect {address} {CLIENT} {options}"))
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.input.as_mut().unwrap().write_all(bytes).unwrap();
    }

    /// Writes these bytes in the background, and then ends the input.
    pub(crate) fn feed(mut self, bytes: &[u8]) -> Self {
        let (mut input, bytes) = (self.input.take().unwrap(), bytes.to_vec());
        thread::spawn(move || input.write_all(&bytes));
        self
    }

    /// Reads in the background, to the end or to the limit.
    pub(crate) fn collect(&mut self, limit: usize) -> JoinHandle<Vec<u8>> {
        let (output, mut bytes) = (self.output.take().unwrap(), Vec::new());
        thread::spawn(move || {
            output
                .take(limit as u64)
                .read_to_end(&mut bytes)
                .map(|_| bytes)
                .unwrap()
        })
    }

    pub(crate) fn expect_output(&mut self, expected: &[u8]) {
        let (mut output, mut bytes) = (self.output.take().unwrap(), vec![0; expected.len()]);
        let (sender, read) = std::sync::mpsc::channel();
        thread::spawn(move || sender.send(output.read_exact(&mut bytes).map(|()| (output, bytes))));
        let (output, bytes) = read.recv_timeout(PATIENCE).unwrap().unwrap();
        assert!(bytes == expected, "the output differs");
        self.output = Some(output);
    }

    pub(crate) fn kill(&mut self) {
        self.process.child.kill().unwrap();
        self.process.child.wait().unwrap();
    }

    /// Returns the error's line.
    pub(crate) fn fails(&mut self, status: i32, cause: &str) -> String {
        let (actual, log) = self.process.finish();
        let error = log.lines().last().unwrap_or_default();
        assert!(
            actual == Some(status) && error.contains(cause),
            "{actual:?}\n{log}"
        );
        error.into()
    }
}
