//! A folder with an issuer, and the gateway and broker that run in it.

use std::fs::{self, File};
use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hybrid_kem::fleet::{IssuerKey, Role};

use crate::devices::{Enrolment, GATEWAY, ROOT, SEED};

/// Killed when dropped.
pub struct Process(Child);

pub struct Gateway {
    process: Process,
    pub address: SocketAddr,
    metrics: SocketAddr,
    _folder: tempfile::TempDir,
}

/// On the checkout's disk, since a temporary folder in memory would make syncing free.
fn folder() -> tempfile::TempDir {
    let program = std::env::current_exe().unwrap();
    tempfile::tempdir_in(program.parent().unwrap()).unwrap()
}

pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let end = Instant::now() + Duration::from_secs(900);
    loop {
        match found() {
            Some(found) => return found,
            None => assert!(Instant::now() < end, "still waiting for {what}"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// mosquitto with its default settings.
pub fn broker() -> (Process, SocketAddr) {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut command = Command::new("/usr/sbin/mosquitto");
    command
        .args(["-p", &address.port().to_string()])
        .stderr(Stdio::null());
    let process = Process(
        command
            .spawn()
            .expect("mosquitto; get it with: apt-get install mosquitto"),
    );
    wait_for("mosquitto", || TcpStream::connect(address).ok());
    (process, address)
}

fn write_keys(folder: &Path, enrolment: &Enrolment) {
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|it| format!("{it:02x}")));
    let issuer: &IssuerKey = &enrolment.issuer;
    for (name, bytes) in [
        (
            "issuer.pub",
            format!("pqlink-issuer-key 1 mldsa44 {}", hex(issuer.public_key())).into(),
        ),
        (
            "key",
            format!("pqlink-secret-key 1 mlkem768 {}", hex(&SEED)).into(),
        ),
        ("root", hex(&ROOT).into()),
        ("credential", enrolment.credential(GATEWAY, Role::RESPONDER)),
        ("list", enrolment.empty_list()),
    ] {
        fs::write(folder.join(name), bytes).unwrap();
    }
}

impl Gateway {
    /// With default settings and the store in SQLite. `service` is a line of TOML.
    pub fn start(enrolment: &Enrolment, service: &str) -> Self {
        let folder = folder();
        write_keys(folder.path(), enrolment);
        let config = format!(
            "id = '{GATEWAY}'\nbind = '127.0.0.1:0'\nmetrics = '127.0.0.1:0'\n{service}\n\
             [[issuer]]\npublic_key = 'issuer.pub'\nrevocations = 'list'\n[[fleet]]\n\
             suite = 'fleet-mlkem768-chacha'\nroot_file = 'root'\nkey = 'key'\ncredential = 'credential'\n"
        );
        fs::write(folder.path().join("gateway.toml"), config).unwrap();
        let log = folder.path().join("log");
        let mut command = Command::new(std::env::var_os("PQLINK_BIN").expect("$PQLINK_BIN"));
        command
            .args(["gateway", "gateway.toml"])
            .current_dir(&folder);
        let mut process = Process(command.stderr(File::create(&log).unwrap()).spawn().unwrap());
        let mut said = |prefix: &str| {
            wait_for(prefix, || {
                let log = fs::read_to_string(&log).unwrap();
                assert!(process.0.try_wait().unwrap().is_none(), "{log}");
                let rest = log.lines().find_map(|line| line.strip_prefix(prefix))?;
                rest.trim_end_matches("/metrics").parse().ok()
            })
        };
        let (metrics, address) = (said("metrics on http://"), said("listening on "));
        let gateway = Self {
            process,
            address,
            metrics,
            _folder: folder,
        };
        gateway.wait_until("service_connected", 1);
        gateway
    }

    pub fn metric(&self, series: &str) -> u64 {
        let mut stream = TcpStream::connect(self.metrics).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let (page, prefix) = (
            std::io::read_to_string(stream).unwrap(),
            format!("pqlink_{series} "),
        );
        let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
        value.expect(series).parse().unwrap()
    }

    pub fn wait_until(&self, series: &str, least: u64) {
        wait_for(series, || (self.metric(series) >= least).then_some(()));
    }

    /// The process's resident memory.
    pub fn resident_bytes(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))
            .unwrap();
        1024.0 * line.trim_end_matches("kB").trim().parse::<f64>().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
