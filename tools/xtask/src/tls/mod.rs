//! The TLS and DTLS client against OpenSSL, wolfSSL and Mosquitto, in QEMU and from C; its figures.

mod figures;
mod paper;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub(crate) use self::figures::figures;
pub(crate) use self::paper::show;
use crate::watch::Watch;
use crate::{c, command, conda, cross, firmware, limits, shell, wolfssl};

/// The same features as in `check service`, so that OpenSSL is built once.
const WITH_DTLS: &str = "--locked --workspace --features pqlink/dtls";
const FIRMWARE: &str = "--manifest-path hybrid-kem/tls/firmware/Cargo.toml";
/// Debian 12's Mosquitto is on an OpenSSL that has neither ML-KEM nor ML-DSA.
const MOSQUITTO: [&str; 2] = ["mosquitto=2.0.20", "openssl=3.6"];

/// On the host: against OpenSSL, from C, and against Mosquitto.
pub(crate) fn check() -> Result<()> {
    let site = Site::new()?;
    from_c(&site).context("the C interface")?;
    mosquitto(&site).context("the MQTT example")?;
    shell::run(&mut shell::cargo(&format!("test {WITH_DTLS} --test tls")))?;
    shell::run(&mut shell::cargo(&format!(
        "clippy {WITH_DTLS} --test tls -- -D warnings"
    )))
}

/// The proof that nothing panics, and the paper's system.
pub(crate) fn check_firmware() -> Result<()> {
    paper::check(&Site::new()?).context("the paper's system")?;
    no_panic().context("the proof that nothing panics")
}

/// Against wolfSSL: from the Cortex-M4, within the limits of memory, and from the host.
pub(crate) fn check_wolfssl() -> Result<()> {
    let site = Site::new()?;
    let mut tests = shell::cargo(&format!(
        "test {WITH_DTLS} --test suite with_wolfssl -- --ignored"
    ));
    shell::run(tests.env("PQLINK_WOLFSSL_SERVER", site.wolfssl_server()?))?;
    limits::check(&figures::ours(&site)?, limits::TLS)
}

/// The `pqlink` that has DTLS, and two sets of certificates from it.
struct Site {
    program: PathBuf,
    mqtt: PathBuf,
    /// Holds `own` and `other`. It is kept, since a new root means linking the images again.
    keys: PathBuf,
    scratch: TempDir,
}

impl Site {
    fn new() -> Result<Self> {
        shell::tool("perl", "apt-get install perl")?;
        let scratch = tempfile::tempdir()?;
        // A copy, since the next build without the feature replaces the original.
        let program = scratch.path().join("pqlink");
        let built = command::build(&format!("{WITH_DTLS} --test tls --example mqtt"))?;
        std::fs::copy(&built, &program)?;
        let mqtt = built.with_file_name("examples/mqtt");
        let keys = firmware::target_dir().join("keys/tls");
        std::fs::create_dir_all(&keys)?;
        let site = Self {
            program,
            mqtt,
            keys,
            scratch,
        };
        for name in ["own", "other"] {
            if !site.keys.join(name).join("key.pem").is_file() {
                shell::run(&mut site.pqlink(&format!("entropy certs {name} --days 3650")))?;
            }
        }
        Ok(site)
    }

    fn pqlink(&self, args: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(&self.keys).args(args.split(' '));
        command
    }

    /// `pqlink entropy serve` on `--https` or `--dtls`.
    fn serve(&self, transport: &str, keys: &str) -> Command {
        let files = format!("--cert {keys}/cert.pem --key {keys}/key.pem");
        self.pqlink(&format!(
            "entropy serve {transport} 127.0.0.1:0 {files} --stall-ms 120000"
        ))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.keys.join("own").join(name)
    }

    fn root_der(&self) -> Result<PathBuf> {
        let path = self.file("ca.der");
        if !path.is_file() {
            std::fs::write(
                &path,
                pem::parse(std::fs::read(self.file("ca.pem"))?)?.contents(),
            )?;
        }
        Ok(path)
    }

    fn wolfssl_server(&self) -> Result<PathBuf> {
        let program = self.scratch.path().join("wolfssl-server");
        if !program.is_file() {
            wolfssl::link(Path::new("tools/xtask/src/tls/server.c"), &program)?;
        }
        Ok(program)
    }
}

/// Cargo for the client's firmware package.
fn firmware_cargo(target: &str, args: &str) -> Result<Command> {
    let (subcommand, rest) = args.split_once(' ').unwrap_or((args, ""));
    let mut command = cross::cargo(target, &format!("{subcommand} --locked {FIRMWARE} {rest}"))?;
    command.env("CARGO_TARGET_DIR", shell::root().join("target/portable"));
    Ok(command)
}

/// As `check no-panic` does for the link.
fn no_panic() -> Result<()> {
    const BUILD: &str = "build --release --bin tls-no-panic";
    shell::run(&mut shell::cargo(&format!("fmt --check {FIRMWARE}")))?;
    for target in [cross::CORTEX_M4, cross::RISCV32] {
        shell::run(&mut firmware_cargo(target, BUILD)?)?;
    }
    let control =
        firmware_cargo(cross::CORTEX_M4, &format!("{BUILD} --features control"))?.output()?;
    let said = String::from_utf8_lossy(&control.stderr);
    ensure!(
        said.contains("undefined symbol: a_panic_is_reachable"),
        "the planted panic went unnoticed:\n{said}"
    );
    Ok(())
}

fn from_c(site: &Site) -> Result<()> {
    let program = site.scratch.path().join("tls-c");
    c::link_with_all_features("hybrid-kem/c/tests/tls.c", &program)?;
    let mut watch = Watch::new();
    let tcp = watch.listen(site.serve("--https", "own"))?;
    let udp = watch.listen(site.serve("--dtls", "own"))?;
    let mut test = c::sanitized(&program, site.scratch.path());
    shell::run(
        test.args([tcp, udp].map(|it| it.port().to_string()))
            .arg(site.root_der()?),
    )
}

fn mosquitto(site: &Site) -> Result<()> {
    let prefix = cross::cached("mosquitto-2.0.20", |prefix| {
        conda::create(prefix, &[], &MOSQUITTO)
    })?;
    // Mosquitto cannot be asked to choose a port.
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| site.file(name).display().to_string());
    // Only a broker that is started by root heeds `user`, and it could not read the key otherwise.
    let settings = format!(
        "user root\nlistener {port} 127.0.0.1\nallow_anonymous true\ncertfile {cert}\nkeyfile {key}\n"
    );
    let file = site.scratch.path().join("mosquitto.conf");
    std::fs::write(&file, settings)?;
    let (mut watch, mut broker) = (Watch::new(), Command::new(prefix.join("sbin/mosquitto")));
    broker.arg("-c").arg(file);
    watch.spawn("mosquitto", broker)?;
    watch.until("the broker", |_, line| {
        Ok(line.ends_with("running").then_some(()))
    })?;

    let said = shell::output(
        Command::new(&site.mqtt)
            .arg(format!("127.0.0.1:{port}"))
            .arg(site.file("ca.pem")),
    )?;
    ensure!(said.contains("up under X25519MLKEM768"), "{said}");
    let mut subscriber = Command::new(prefix.join("bin/mosquitto_sub"));
    subscriber.args(
        format!("-h 127.0.0.1 -p {port} -t sensors/1/celsius -C 1 -W 120 --cafile").split(' '),
    );
    let retained = shell::output(subscriber.arg(site.file("ca.pem")).stdin(Stdio::null()))?;
    ensure!(retained == "21.5\n", "the broker holds {retained:?}");
    Ok(())
}
