//! A folder of keys and certificates, and the servers and clients that use them.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::clients;
use crate::watch::Watch;

const PROVISIONING: [&str; 7] = [
    "entropy certs mldsa --name localhost",
    "entropy certs p256 --name localhost --algorithm p256",
    "ca init ca",
    "keygen --kem mlkem512 server.key",
    "ca issue ca --id ff00000000000001 --role gateway --public-key server.key.pub --out server.cred",
    "keygen --kem mlkem512 device.key",
    "ca issue ca --id 0000000000000001 --public-key device.key.pub --out device.cred",
];
const FLEET: &str = "--issuer ca/issuer.pub --root-file ca/fleet.root";

pub(super) struct Site {
    folder: TempDir,
    curl: PathBuf,
    wolfssl: PathBuf,
}

/// With all three listeners. It is killed when dropped.
pub(super) struct Server {
    pub(super) link: SocketAddr,
    pub(super) https: SocketAddr,
    pub(super) dtls: SocketAddr,
    _watch: Watch,
}

/// With their numbers in TLS.
#[derive(Clone, Copy, Debug)]
pub(super) enum Group {
    P256 = 23,
    X25519 = 29,
    MlKem512 = 512,
    MlKem768 = 513,
    MlKem1024 = 514,
    P256MlKem768 = 4587,
    X25519MlKem768 = 4588,
}

impl Group {
    pub(super) const POST_QUANTUM: [Self; 5] = [
        Self::MlKem512,
        Self::MlKem768,
        Self::MlKem1024,
        Self::P256MlKem768,
        Self::X25519MlKem768,
    ];
}

/// What the wolfSSL client printed, with times in milliseconds.
pub(super) struct Run {
    pub(super) handshake: f64,
    pub(super) answers: Vec<(f64, Vec<u8>)>,
}

impl Site {
    pub(super) fn new(pqlink: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        // A copy, since the next build without the feature takes the same name.
        fs::copy(pqlink, folder.path().join("pqlink"))?;
        let site = Self {
            curl: clients::curl()?,
            wolfssl: clients::wolfssl(folder.path())?,
            folder,
        };
        for words in PROVISIONING {
            finish(&mut site.pqlink(words))?;
        }
        Ok(site)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, program: &Path, words: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        command.args(words.split_whitespace());
        command
    }

    fn pqlink(&self, words: &str) -> Command {
        self.command(&self.path("pqlink"), words)
    }

    /// A command that dials the link as a member of the fleet.
    pub(super) fn device(&self, words: &str) -> Command {
        self.pqlink(&format!(
            "{words} --id 0000000000000001 --peer-id ff00000000000001 --key device.key \
             --credential device.cred {FLEET}"
        ))
    }

    /// `identity` is the folder of its certificate. A busy machine is no stall and no slow client.
    pub(super) fn serve_command(&self, identity: &str, options: &str) -> Command {
        self.pqlink(&format!(
            "entropy serve --bind 127.0.0.1:0 --https 127.0.0.1:0 --dtls 127.0.0.1:0 \
             --cert {identity}/cert.pem --key {identity}/key.pem --id ff00000000000001 \
             --link-key server.key --credential server.cred {FLEET} \
             --stall-ms 20000 --timeout 60 --rate 1000000 {options}"
        ))
    }

    pub(super) fn serve(&self, identity: &str, options: &str) -> Result<Server> {
        Server::start(self.serve_command(identity, options))
    }

    /// Returns standard output. `identity` is the folder of the authority to trust.
    pub(super) fn curl(
        &self,
        server: SocketAddr,
        identity: &str,
        options: &str,
        path: &str,
    ) -> Result<Vec<u8>> {
        let words = format!(
            "--disable --noproxy * --ipv4 --silent --show-error --fail --max-time 120 \
             --cacert {identity}/ca.pem {options} https://localhost:{}{path}",
            server.port()
        );
        Ok(finish(&mut self.command(&self.curl, &words))?.stdout)
    }

    /// `messages` are as `client.c` takes them.
    pub(super) fn wolfssl(
        &self,
        server: SocketAddr,
        identity: &str,
        group: Group,
        messages: &[String],
    ) -> Result<Run> {
        let words = format!("{} {identity}/ca.pem {}", server.port(), group as u16);
        let output = finish(self.command(&self.wolfssl, &words).args(messages))?;
        let text = String::from_utf8(output.stdout)?;
        let mut lines = text.lines().filter_map(|line| line.split_once(' '));
        let handshake = lines.next().context("no handshake")?.0.parse()?;
        let answers = lines.map(|(time, digits)| Ok((time.parse()?, hex::decode(digits)?)));
        let answers = answers.collect::<Result<_>>()?;
        Ok(Run { handshake, answers })
    }
}

impl Server {
    pub(super) fn start(command: Command) -> Result<Self> {
        let mut watch = Watch::new();
        Ok(Self {
            link: watch.listen(command)?,
            https: watch.next_listener()?,
            dtls: watch.next_listener()?,
            _watch: watch,
        })
    }
}

impl Run {
    /// The `len` bytes of an answer to [`get`], which must be 2.05, raw bytes and Max-Age 0.
    pub(super) fn payload(&self, index: usize, len: usize) -> Result<&[u8]> {
        match &self.answers.get(index).context("too few answers")?.1[..] {
            [0x60, 0x45, _, _, 0xc1, 42, 0x20, 0xff, bytes @ ..] if bytes.len() == len => Ok(bytes),
            other => bail!("the answer was {}", other.escape_ascii()),
        }
    }
}

/// A confirmable CoAP GET without a token, in hex. Each segment is under 13 bytes.
pub(super) fn get(id: u16, path: &str) -> String {
    let deltas = ["b"].into_iter().chain(std::iter::repeat("0"));
    let options = (path.split('/').zip(deltas))
        .map(|(segment, delta)| format!("{delta}{:x}{}", segment.len(), hex::encode(segment)));
    format!("4001{id:04x}{}", String::from_iter(options))
}

/// Runs a command, whose complaints become the error.
pub(super) fn finish(command: &mut Command) -> Result<Output> {
    let output = command.output()?;
    let (program, errors) = (
        command.get_program(),
        String::from_utf8_lossy(&output.stderr),
    );
    ensure!(output.status.success(), "{program:?} failed: {errors}");
    Ok(output)
}
