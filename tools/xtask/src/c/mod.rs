//! `hybrid-kem/c` and `examples/c`.

pub(crate) mod bundle;
mod device;
pub(crate) mod freertos;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::command::pqlink;
use crate::figures::Figures;
use crate::watch::Watch;
use crate::{cross, limits, qemu, released, shell};

const CBINDGEN: &str = "0.29.0";
const MANIFEST: &str = "--manifest-path hybrid-kem/c/Cargo.toml";
const HEADER: &str = "hybrid-kem/c/include/pqlink.h";
const WARNINGS: &str = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes \
                        -Wundef -Werror";
const INCLUDE: &str = "-Ihybrid-kem/c/include";
const SANITIZERS: &str = "-g -fsanitize=address,undefined -fno-sanitize-recover=all";

pub(crate) fn check() -> Result<()> {
    let current = fs::read_to_string(shell::root().join(HEADER))? == generate_header()?;
    ensure!(current, "{HEADER} is out of date: cargo xtask run c-header");
    shell::run(&mut shell::cargo(&format!("fmt --check {MANIFEST}")))?;
    for features in ["", "--features=mlkem768,pinned", "--all-features"] {
        let args = format!("clippy --locked --release {MANIFEST} {features} -- -D warnings");
        shell::run(shell::cargo(&args).env("CARGO_TARGET_DIR", target_dir()))?;
    }
    let mut cpp = shell::tool("g++", "apt-get install g++")?;
    shell::run(cpp.args(["-fsyntax-only", "-Wall", "-Werror", "-x", "c++", HEADER]))?;
    let directory = tempfile::tempdir()?;
    test_interface(directory.path())?;
    device::check()?;
    against_pqlink(directory.path())?;
    released_example(directory.path())?;
    on_lwip(directory.path())?;
    let mut figures = figures()?;
    let bundle = bundle::Unpacked::for_cortex_m4f()?;
    bundle.check()?;
    figures.extend(freertos::run(&bundle)?);
    limits::check(&figures, limits::C_LIBRARY)
}

pub(crate) fn show() -> Result<()> {
    against_pqlink(tempfile::tempdir()?.path())
}

pub(crate) fn write_header() -> Result<()> {
    Ok(fs::write(shell::root().join(HEADER), generate_header()?)?)
}

/// The C rows of the `firmware` group: the example, which sends messages, and the release's, which
/// sends plain records and so must link none of that layer.
pub(crate) fn figures() -> Result<Figures> {
    let release = tempfile::tempdir()?;
    released::build::export(release.path())?;
    let mut figures = on_cortex_m4("c", release.path())?;
    figures.extend(on_cortex_m4("c_messages", shell::root())?);
    Ok(figures)
}

/// Runs the example of these `sources` on today's library and header.
fn on_cortex_m4(prefix: &str, sources: &Path) -> Result<Figures> {
    let mut build = cross::cargo(
        cross::CORTEX_M4,
        &format!("build --locked --release {MANIFEST}"),
    )?;
    shell::run(build.env("CARGO_TARGET_DIR", target_dir()))?;
    let built = target_dir().join(cross::CORTEX_M4);
    let image = built.join("uplink.elf");
    let install = "apt-get install gcc-arm-none-eabi libnewlib-arm-none-eabi";
    shell::run(
        shell::tool("arm-none-eabi-gcc", install)?
            .args(WARNINGS.split_whitespace())
            .args([
                INCLUDE,
                "-Os",
                "-mcpu=cortex-m4",
                "-mfloat-abi=hard",
                "-mfpu=fpv4-sp-d16",
            ])
            .args([
                "--specs=nano.specs",
                "-nostartfiles",
                "-Wl,--gc-sections,-z,noexecstack",
            ])
            .arg("-Texamples/c/cortex-m4/link.ld")
            .arg(sources.join("examples/c/cortex-m4/qemu.c"))
            .arg(sources.join("examples/c/uplink.c"))
            .arg(built.join("release/libpqlink.a"))
            .arg("-o")
            .arg(&image),
    )?;
    let output = qemu::output(
        &mut qemu::machine(cross::CORTEX_M4, &image)?,
        Duration::from_secs(120),
    )?;
    stated(prefix, &["link", "stack", "flash"], &output)
}

/// The numbers that a program has printed, each on a line after its name.
fn stated(prefix: &str, names: &[&str], output: &str) -> Result<Figures> {
    let figures = names.iter().map(|name| {
        let number = output
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        Ok((
            format!("{prefix}_{name}"),
            number.with_context(|| format!("no {name} in:\n{output}"))?,
        ))
    });
    figures.collect()
}

/// The machine of `examples/c/mps2`, whose router stands for the host's loopback interface.
fn mps2(image: &Path, gateway_port: u16) -> Result<Command> {
    let mut qemu = qemu::named_machine("arm", "arm", "mps2-an386")?;
    qemu.args(["-nic", "user,ipv6=off", "-kernel"])
        .arg(image)
        .args(["-append", &gateway_port.to_string()]);
    Ok(qemu)
}

fn cmake() -> Result<Command> {
    shell::tool("cmake", "apt-get install cmake make")
}

fn target_dir() -> PathBuf {
    shell::root().join("target/c")
}

fn host_library() -> PathBuf {
    target_dir().join("release/libpqlink.a")
}

/// With one version of cbindgen, since each lays a header out in its own way.
fn generate_header() -> Result<String> {
    let prefix = cross::cache()?.join(format!("cbindgen-{CBINDGEN}"));
    let program = prefix.join("bin/cbindgen");
    if !program.is_file() {
        let install = format!("install --quiet --debug --locked cbindgen@{CBINDGEN} --root");
        shell::run(shell::cargo(&install).arg(&prefix))?;
    }
    shell::output(
        Command::new(program)
            .current_dir(shell::root().join("hybrid-kem/c"))
            .args(["--quiet", "--config", "cbindgen.toml", "src/lib.rs"]),
    )
}

/// The host's compiler, with its warnings and its sanitizers.
fn gcc(output: &Path) -> Result<Command> {
    let mut gcc = shell::tool("gcc", "apt-get install gcc")?;
    gcc.args(WARNINGS.split_whitespace())
        .args(SANITIZERS.split(' '));
    gcc.args([INCLUDE, "-o"]).arg(output);
    Ok(gcc)
}

/// Leaks are not looked for: the library cannot allocate, and the search fails under a tracer.
pub(crate) fn sanitized(program: &Path, directory: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(directory)
        .env("ASAN_OPTIONS", "detect_leaks=0");
    command
}

/// Makes a program from these space-separated C files and libraries, and ours with every feature.
pub(crate) fn link_with_all_features(inputs: &str, program: &Path) -> Result<()> {
    let mut build = shell::cargo(&format!(
        "build --locked --release --all-features {MANIFEST}"
    ));
    shell::run(build.env("CARGO_TARGET_DIR", target_dir()))?;
    shell::run(gcc(program)?.args(inputs.split(' ')).arg(host_library()))
}

fn test_interface(directory: &Path) -> Result<()> {
    let program = directory.join("api");
    link_with_all_features(
        "hybrid-kem/c/tests/api.c examples/c/stm32f4/rng.c -lcrypto",
        &program,
    )?;
    for args in [
        "ca init ca",
        "keygen --kem mlkem512 1.key",
        "keygen --kem mlkem512 2.key",
        "ca issue ca --id 0000000000000001 --public-key 1.key.pub --out 1.cred",
        "ca issue ca --id 0000000000000002 --public-key 2.key.pub --out 2.cred --role gateway",
        "ca revoke ca --id 0000000000000001",
        "ca export 1.key --format bytes --out 1.seed",
        "ca export 2.key --format bytes --out 2.seed",
        "ca export ca/issuer.pub --format bytes --out issuer.bin",
    ] {
        shell::run(pqlink(directory, args)?.stdout(Stdio::null()))?;
    }
    shell::run(&mut sanitized(&program, directory))
}

/// Builds the example with CMake, as its README does, and runs it against `pqlink listen --echo`.
fn against_pqlink(directory: &Path) -> Result<()> {
    shell::run(
        cmake()?
            .args(["-S", "examples/c", "-B"])
            .arg(directory)
            .arg(format!("-DCMAKE_C_FLAGS={WARNINGS} {SANITIZERS}"))
            .arg(format!("-DPQLINK_CARGO_DIR={}", target_dir().display()))
            .stdout(Stdio::null()),
    )?;
    shell::run(cmake()?.arg("--build").arg(directory))?;

    shell::run(&mut pqlink(directory, "keygen device.psk")?)?;
    echo(directory, "sensor")
}

/// The release's example, unchanged, on today's library and header.
fn released_example(directory: &Path) -> Result<()> {
    let release = tempfile::tempdir()?;
    released::build::export(release.path())?;
    let sources = ["posix.c", "uplink.c"].map(|name| release.path().join("examples/c").join(name));
    let mut gcc = gcc(&directory.join("released"))?;
    shell::run(gcc.args(sources).arg(host_library()))?;
    echo(directory, "released")
}

fn echo(directory: &Path, program: &str) -> Result<()> {
    let mut watch = Watch::new();
    let gateway = watch.listen(pqlink(
        directory,
        "listen --bind 127.0.0.1:0 --echo --id ff00000000000001 --peer-id 0000000000000001 \
         --psk-file device.psk --suite psk-mlkem512-chacha",
    )?)?;
    let sensor = |key| {
        let mut sensor = sanitized(&directory.join(program), directory);
        sensor.args(["127.0.0.1", &gateway.port().to_string(), key]);
        sensor
    };
    let refusal = sensor("absent.psk").output()?;
    let asks = String::from_utf8_lossy(&refusal.stderr).contains("`pqlink keygen");
    ensure!(
        asks && refusal.status.code() == Some(2),
        "it did not ask for its key: {refusal:?}"
    );
    let echoes = shell::output(&mut sensor("device.psk"))?;
    print!("{echoes}");
    ensure!(echoes.contains("echo: reading "), "no reading came back");
    Ok(())
}

/// The lwIP glue on Debian's build of lwIP, against a second link on the same stack.
fn on_lwip(directory: &Path) -> Result<()> {
    const HEADERS: &str = "/usr/include/lwip";
    ensure!(
        Path::new(HEADERS).is_dir(),
        "no lwIP; get it with: apt-get install liblwip-dev"
    );
    let program = directory.join("lwip");
    shell::run(
        gcc(&program)?
            .args([
                "-D_DEFAULT_SOURCE",
                "-isystem",
                HEADERS,
                "-iquote",
                "examples/c",
            ])
            .args([
                "hybrid-kem/c/tests/lwip.c",
                "examples/c/lwip.c",
                "examples/c/uplink.c",
            ])
            .arg(host_library())
            .arg("-llwip"),
    )?;
    shell::run(&mut sanitized(&program, directory))
}
