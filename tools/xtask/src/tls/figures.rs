//! The `tls` group: this client and wolfSSL's on QEMU's Cortex-M4, against the same server.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::{Site, firmware_cargo, paper};
use crate::figures::Figures;
use crate::{cross, qemu, shell, wolfssl};

const HANDSHAKES: [&str; 2] = ["psk", "cert"];
/// wolfSSL's two builds, by what each is best at.
const BUILDS: [&str; 2] = ["fast", "small"];
const SOURCES: &str = "src/dtls.c src/dtls13.c src/internal.c src/keys.c src/ssl.c src/tls.c \
    src/tls13.c src/wolfio.c";
const CRYPTO: &str = "aes.c asn.c chacha.c chacha20_poly1305.c coding.c hash.c hmac.c kdf.c memory.c \
    poly1305.c random.c sha256.c sha3.c sp_int.c wc_mldsa.c wc_mlkem.c wc_mlkem_poly.c wc_port.c \
    port/arm/thumb2-chacha-asm.S port/arm/thumb2-mlkem-asm.S port/arm/thumb2-poly1305-asm.S \
    port/arm/thumb2-aes-asm.S port/arm/thumb2-sha256-asm.S port/arm/thumb2-sha3-asm.S";

pub(crate) fn figures() -> Result<Figures> {
    let site = Site::new()?;
    let mut figures = ours(&site)?;
    let (mut ram, mut instructions) = (0.0f64, 0.0f64);
    for (handshake, build) in HANDSHAKES
        .iter()
        .flat_map(|it| BUILDS.map(|build| (it, build)))
    {
        let said = run(&site, handshake, &wolfssl_image(&site, handshake, build)?)?;
        let [heap, stack, statics, flash, count] =
            ["heap", "stack", "static", "flash", "instructions"].map(|it| field(&said, it, 1));
        let (theirs, count) = (heap? + stack? + statics?, count?);
        ram = ram.max(figures[&format!("dtls_{handshake}_ram")] / theirs);
        instructions = instructions.max(figures[&format!("dtls_{handshake}_instructions")] / count);
        for (name, value) in [("ram", theirs), ("flash", flash?), ("instructions", count)] {
            figures.insert(format!("wolfssl_{build}_{handshake}_{name}"), value);
        }
    }
    let said = paper::run(&site, "own")?;
    let rest = [
        ("ram_vs_wolfssl", ram),
        ("instructions_vs_wolfssl", instructions),
        (
            "paper_riscv32_ram",
            field(&said, "static-ram", 1)? + field(&said, "refilled", 4)?,
        ),
        ("paper_riscv32_flash", field(&said, "flash", 1)?),
    ];
    figures.extend(rest.map(|(key, value)| (key.to_owned(), value)));
    Ok(figures)
}

pub(super) fn ours(site: &Site) -> Result<Figures> {
    const IMAGES: &str = "--profile size --features measured --bin tls-psk --bin tls-chain";
    for args in [
        format!("build {IMAGES}"),
        format!("clippy {IMAGES} --bin tls-no-panic -- -D warnings"),
    ] {
        shell::run(
            firmware_cargo(cross::CORTEX_M4, &args)?.env("PQLINK_TLS_ROOT", site.root_der()?),
        )?;
    }
    let built = shell::root()
        .join("target/portable")
        .join(cross::CORTEX_M4)
        .join("size");
    let mut figures = Figures::new();
    for (handshake, image) in HANDSHAKES.into_iter().zip(["tls-psk", "tls-chain"]) {
        let said = run(site, handshake, &built.join(image))?;
        let measured = [
            (
                "ram",
                field(&said, "static-ram", 1)? + field(&said, "echoed", 4)?,
            ),
            ("flash", field(&said, "flash", 1)?),
            (
                "instructions",
                field(&said, "echoed", 2)? - field(&said, "configured", 2)?,
            ),
            ("longest_call", field(&said, "echoed", 3)?),
        ];
        figures.extend(measured.map(|(name, value)| (format!("dtls_{handshake}_{name}"), value)));
    }
    Ok(figures)
}

/// The number in this column of the line that begins with `what`.
fn field(said: &str, what: &str, column: usize) -> Result<f64> {
    let line = said
        .lines()
        .find(|line| line.split('\t').next() == Some(what));
    let number = line.and_then(|line| line.split('\t').nth(column)?.parse().ok());
    number.with_context(|| format!("no {what} in:\n{said}"))
}

/// Runs an image against wolfSSL's server, which has no timer here, so that nothing is sent twice.
fn run(site: &Site, handshake: &str, image: &Path) -> Result<String> {
    let folder = tempfile::tempdir()?;
    shell::run(
        Command::new("mkfifo")
            .current_dir(&folder)
            .args(["up", "down"]),
    )?;
    // Opened both ways, a named pipe does not wait for its other end.
    let open = |name| {
        File::options()
            .read(true)
            .write(true)
            .open(folder.path().join(name))
    };
    let mut server = Command::new(site.wolfssl_server()?);
    server.args(["dtls", "512", "TLS13-CHACHA20-POLY1305-SHA256"]);
    if handshake == "cert" {
        server.args(["cert.pem", "key.pem"].map(|name| site.file(name)));
    }
    let mut machine = qemu::machine(cross::CORTEX_M4, image)?;
    let mut server = server.stdin(open("up")?).stdout(open("down")?).spawn()?;
    let said = qemu::output(machine.current_dir(&folder), Duration::from_secs(120));
    server.kill()?;
    server.wait()?;
    said
}

fn wolfssl_image(site: &Site, handshake: &str, build: &str) -> Result<PathBuf> {
    let (sources, here) = (
        wolfssl::sources()?,
        shell::root().join("tools/xtask/src/tls"),
    );
    let gcc = || {
        let install = "apt-get install gcc-arm-none-eabi libnewlib-arm-none-eabi";
        let mut gcc = shell::tool("arm-none-eabi-gcc", install)?;
        gcc.args(
            "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=nano.specs".split(' '),
        )
        .args("-Os -ffunction-sections -fdata-sections -DWOLFSSL_USER_SETTINGS".split(' '))
        .args((handshake == "cert").then_some("-DWITH_CHAIN"))
        .args((build == "small").then_some("-DLEAST_RAM"));
        gcc.arg("-I").arg(&here).arg("-isystem").arg(&sources);
        anyhow::Ok(gcc)
    };
    let crypto = CRYPTO
        .split_whitespace()
        .map(|it| format!("wolfcrypt/src/{it}"));
    let files = Vec::from_iter(SOURCES.split_whitespace().map(String::from).chain(crypto));
    let folder = site.scratch.path().join(format!("{handshake}-{build}"));
    fs::create_dir(&folder)?;
    let objects = files.par_iter().map(|file| {
        let object = folder.join(file.replace('/', "-") + ".o");
        shell::run(
            gcc()?
                .arg("-c")
                .arg(sources.join(file))
                .arg("-o")
                .arg(&object),
        )
        .map(|()| object)
    });
    let objects = objects.collect::<Result<Vec<_>>>()?;
    let root = fs::read(site.root_der()?)?;
    fs::write(
        folder.join("root.inc"),
        String::from_iter(root.iter().map(|it| format!("{it},"))),
    )?;
    let image = folder.join("device.elf");
    let mut link = gcc()?;
    link.args(
        "-Wall -Wextra -Werror --specs=nosys.specs -nostartfiles -Wl,--gc-sections -Texamples/c/cortex-m4/link.ld"
            .split(' '),
    );
    link.arg("-I")
        .arg(&folder)
        .arg(here.join("device.c"))
        .args(objects);
    shell::run(link.arg("-o").arg(&image)).map(|()| image)
}
