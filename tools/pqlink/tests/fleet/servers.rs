//! A real mosquitto and a real PostgreSQL on loopback, and gateways and devices around them.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::mpsc::Receiver;

use serde_json::Value;

use crate::site::{PATIENCE, PQLINK, Running, Site, eventually};

const NOBODY: u32 = 65_534;

/// A port below the range that the system hands out, so that it is still free when its server restarts.
pub(crate) fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 100) as u16 * 200;
    let mut ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    let is_free = |&port: &u16| {
        let address = ("127.0.0.1", port);
        TcpListener::bind(address).is_ok() && std::net::UdpSocket::bind(address).is_ok()
    };
    ports.find(is_free).unwrap()
}

/// A program that `cargo xtask` has found.
pub(crate) fn provided(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.unwrap_or_else(|| panic!("${variable} is not set; run `cargo xtask check gateway`"))
        .into()
}

pub(crate) struct Broker {
    pub(crate) port: u16,
    pub(crate) process: Option<Running>,
}

impl Broker {
    /// It saves every change, and drops no message for a client that is away.
    pub(crate) fn new(site: &Site, more_settings: &str) -> Self {
        let port = free_port();
        let settings = format!(
            "user root\nallow_anonymous true\nset_tcp_nodelay true\nmax_queued_messages 0\n\
             persistence true\nautosave_interval 1\nautosave_on_changes true\n\
             log_type warning\nlog_type error\nlistener {port} 127.0.0.1\n{more_settings}\n"
        );
        site.write("mosquitto.conf", settings);
        let mut broker = Self {
            port,
            process: None,
        };
        broker.start(site);
        broker
    }

    pub(crate) fn start(&mut self, site: &Site) {
        let mut command = site.command("/usr/sbin/mosquitto", "-c mosquitto.conf");
        self.process = Some(Running::spawn(&mut command));
        eventually("mosquitto", || {
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    /// Ends it in good order, so that it saves.
    pub(crate) fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal("TERM");
        process.succeeds();
    }

    /// Returns whether the broker acknowledged it.
    pub(crate) fn publish(&self, site: &Site, id: u64, options: &str) -> bool {
        let words = format!(
            "-h 127.0.0.1 -p {} -V 5 -q 1 -t pqlink/{id:016x}/downlink {options}",
            self.port
        );
        site.command("mosquitto_pub", &words)
            .output()
            .unwrap()
            .status
            .success()
    }

    /// The user's service: a subscriber to every topic, with a persistent session.
    pub(crate) fn subscribe(&self, site: &Site) -> Subscriber {
        let words = format!(
            "-h 127.0.0.1 -p {} -V 5 -q 1 -c -i service -x 3600 -t pqlink/#",
            self.port
        );
        assert!(
            site.command("mosquitto_sub", &words)
                .arg("-E")
                .status()
                .unwrap()
                .success()
        );
        let mut command = site.command("mosquitto_sub", &words);
        command.args(["-F", "%t|%P|%D|%x"]).stdout(Stdio::piped());
        let mut process = Running::spawn(&mut command);
        Subscriber {
            command,
            lines: process.output(),
            process,
        }
    }
}

pub(crate) struct Subscriber {
    command: Command,
    lines: Receiver<String>,
    process: Running,
}

#[derive(Debug)]
pub(crate) struct Publication {
    /// Without the prefix.
    pub(crate) topic: String,
    pub(crate) properties: String,
    pub(crate) correlation: String,
    pub(crate) payload: String,
}

impl Publication {
    fn parse(line: String) -> Self {
        let [topic, properties, correlation, payload] = Vec::from_iter(line.split('|'))[..] else {
            panic!("{line}");
        };
        Self {
            topic: topic["pqlink/".len()..].into(),
            properties: properties.into(),
            correlation: correlation.into(),
            payload: String::from_utf8(hex::decode(payload).unwrap()).unwrap(),
        }
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.payload).unwrap()
    }
}

impl Subscriber {
    /// As [`news`](Self::news), and starts `mosquitto_sub` again if a broker's crash has ended it.
    pub(crate) fn news_through_crashes(&mut self) -> Vec<Publication> {
        let Some(status) = self.process.child.try_wait().unwrap() else {
            return self.news().collect();
        };
        eprintln!(
            "mosquitto_sub ended with {status}: {:?}",
            self.process.news()
        );
        let last = self.lines.iter().map(Publication::parse).collect();
        self.process = Running::spawn(&mut self.command);
        self.lines = self.process.output();
        last
    }

    pub(crate) fn news(&self) -> impl Iterator<Item = Publication> {
        self.lines.try_iter().map(Publication::parse)
    }

    /// The next publication whose topic ends like this.
    pub(crate) fn next(&self, end: &str) -> Publication {
        let mut all = std::iter::repeat_with(|| self.lines.recv_timeout(PATIENCE).expect(end));
        all.by_ref()
            .map(Publication::parse)
            .find(|it| it.topic.ends_with(end))
            .unwrap()
    }
}

pub(crate) struct Postgres {
    folder: tempfile::TempDir,
    port: u16,
    process: Option<Running>,
}

impl Postgres {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
        let (port, process) = (free_port(), None);
        let mut server = Self {
            folder,
            port,
            process,
        };
        let made = server
            .command("initdb", "-D data -U pqlink -A trust -E UTF8 --no-sync")
            .output();
        assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        server.start();
        server
    }

    /// PostgreSQL refuses to run as root.
    fn command(&self, program: &str, words: &str) -> Command {
        let mut command = Command::new(provided("PQLINK_POSTGRES").join(program));
        command
            .current_dir(&self.folder)
            .args(words.split_whitespace())
            .env("LC_ALL", "C");
        if self.folder.path().metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub(crate) fn start(&mut self) {
        let words = format!(
            "-D data -h 127.0.0.1 -p {} -c unix_socket_directories=",
            self.port
        );
        let ready = format!("-q -h 127.0.0.1 -p {} -U pqlink -d postgres", self.port);
        eventually("PostgreSQL", || {
            // It refuses to start while a process of the last run is still dying.
            if self
                .process
                .as_mut()
                .is_none_or(|it| it.child.try_wait().unwrap().is_some())
            {
                self.process = Some(Running::spawn(&mut self.command("postgres", &words)));
            }
            self.command("pg_isready", &ready)
                .status()
                .unwrap()
                .success()
        });
    }

    /// Sends SIGKILL to the server and to each of its processes.
    pub(crate) fn kill(&mut self) {
        if let Some(process) = self.process.take() {
            process.signal("STOP");
            let parent = process.child.id().to_string();
            Command::new("pkill")
                .args(["-KILL", "-P", &parent])
                .status()
                .unwrap();
        }
    }

    pub(crate) fn setting(&self) -> String {
        format!(
            "store = 'postgres://pqlink@127.0.0.1:{}/postgres'",
            self.port
        )
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A gateway for the devices 1 to 8, on ports that stay the same when it is started again.
pub(crate) struct Node {
    pub(crate) name: &'static str,
    pub(crate) address: String,
    pub(crate) metrics: String,
    pub(crate) process: Option<Running>,
}

impl Node {
    /// `mqtt` is the whole of that table but for the client id.
    pub(crate) fn configure(site: &Site, name: &'static str, settings: &str, mqtt: &str) -> Self {
        let [address, metrics] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let mut config = format!(
            "id = '00000000000000ff'\nbind = '{address}'\nmetrics = '{metrics}'\n\
             retry_interval = '50ms'\n{settings}\n[mqtt]\nclient_id = '{name}'\n{mqtt}\n"
        );
        for id in 1..=8 {
            if !site.path(&format!("{id}.psk")).exists() {
                site.ok(&format!("keygen {id}.psk"));
            }
            config += &format!(
                "[[peer]]\nid = '{id:016x}'\nsuite = 'psk-mlkem768-chacha'\npsk_file = '{id}.psk'\n"
            );
        }
        site.write(&format!("{name}.toml"), config);
        Self {
            name,
            address,
            metrics,
            process: None,
        }
    }

    pub(crate) fn connected(
        site: &Site,
        name: &'static str,
        settings: &str,
        broker: &Broker,
    ) -> Self {
        let mut node = Self::configure(
            site,
            name,
            settings,
            &format!("broker = '127.0.0.1:{}'", broker.port),
        );
        node.start(site).expect("connected to the broker");
        node
    }

    pub(crate) fn start(&mut self, site: &Site) -> &mut Running {
        self.process
            .insert(site.start(&format!("gateway {}.toml", self.name)))
    }

    pub(crate) fn running(&self) -> &Running {
        self.process.as_ref().unwrap()
    }
}

fn connect(id: u64, gateways: &[&Node]) -> String {
    let addresses = Vec::from_iter(gateways.iter().map(|it| it.address.as_str())).join(" ");
    format!(
        "connect {addresses} --id {id:016x} --peer-id 00000000000000ff --psk-file {id}.psk --retry-ms 50"
    )
}

/// A device that takes messages, with the lines that it prints.
pub(crate) fn device(site: &Site, id: u64, gateways: &[&Node]) -> (Running, Receiver<String>) {
    let mut command = site.command(
        PQLINK,
        &(connect(id, gateways) + " --lines --timeout 0 --wait 0"),
    );
    let mut device = Running::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let lines = device.output();
    (device, lines)
}

/// The released command as a device, which takes only plain records, and a program's socket to it.
pub(crate) fn released_device(
    site: &Site,
    id: u64,
    gateways: &[&Node],
) -> (Running, std::net::UdpSocket) {
    let (program, words) = (provided("PQLINK_RELEASED"), connect(id, gateways));
    let mut command = site.command(
        program.to_str().unwrap(),
        &(words + " --forward 127.0.0.1:0"),
    );
    let (device, socket) = (Running::spawn(&mut command), crate::gateway::socket());
    socket.connect(device.expect("listening on ")).unwrap();
    (device, socket)
}
