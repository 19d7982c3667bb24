//! Cargo for the bare-metal targets.
//!
//! A target that `rustup target add` installed is used as it is. For any other, `core` and `alloc`
//! are built once from the compiler's own sources into a private sysroot under `$PQLINK_CACHE`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{conda, shell};

pub(crate) const CORTEX_M0: &str = "thumbv6m-none-eabi";
pub(crate) const CORTEX_M4: &str = "thumbv7em-none-eabihf";
/// A Zynq-7000 under Linux.
pub(crate) const ARMV7_LINUX: &str = "armv7-unknown-linux-gnueabihf";
pub(crate) const CORTEX_M33: &str = "thumbv8m.main-none-eabihf";
pub(crate) const RISCV32: &str = "riscv32imc-unknown-none-elf";
pub(crate) const CORTEX_A9: &str = "armv7a-none-eabi";
pub(crate) const AARCH64: &str = "aarch64-unknown-none";

/// The variable that names its linker, and that linker.
pub(crate) const ARMV7_LINKER: (&str, &str) = (
    "CARGO_TARGET_ARMV7_UNKNOWN_LINUX_GNUEABIHF_LINKER",
    "arm-linux-gnueabihf-gcc",
);

/// Every bare-metal target that the libraries promise to build for.
pub(crate) const TARGETS: [&str; 4] = [CORTEX_M4, RISCV32, AARCH64, CORTEX_M0];

/// Like [`shell::cargo`], for a bare-metal target. `args` starts with the subcommand.
///
/// Flags under `[target.*]` in a `.cargo/config.toml` still apply; cargo looks for that file from
/// the command's directory, which is the root unless the caller changes it.
pub(crate) fn cargo(target: &str, args: &str) -> Result<Command> {
    let mut args = args.split_whitespace();
    let mut command = shell::cargo(args.next().context("no cargo subcommand")?);
    command.args(["--target", target]);
    // A JSON array of strings is also a TOML one.
    let flags = serde_json::json!(rustflags(target)?);
    for key in ["rustflags", "rustdocflags"] {
        command.args(["--config", &format!("target.{target}.{key}={flags}")]);
    }
    // Either variable would replace every configured flag, the sysroot among them.
    command
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS");
    command.args(args);
    Ok(command)
}

/// Prepares a command that runs cargo for `target` itself, as CMake does.
pub(crate) fn for_inner_cargo<'c>(
    target: &str,
    command: &'c mut Command,
) -> Result<&'c mut Command> {
    Ok(command.env("CARGO_ENCODED_RUSTFLAGS", rustflags(target)?.join("\x1f")))
}

pub(crate) fn rustflags(target: &str) -> Result<Vec<String>> {
    let mut flags = Vec::new();
    if let Some(sysroot) = private_sysroot(target)? {
        flags.extend(["--sysroot".into(), sysroot.display().to_string()]);
    }
    // This is what turns the DSP extension on, and the assembly with it.
    flags.extend((target == CORTEX_M33).then(|| "-Ctarget-cpu=cortex-m33".into()));
    Ok(flags)
}

/// Makes every target ready, so that the time this takes is not charged to some other check.
pub(crate) fn prepare() -> Result<()> {
    TARGETS
        .iter()
        .try_for_each(|target| private_sysroot(target).map(drop))
}

/// Where tool builds are kept between runs.
pub(crate) fn cache() -> Result<PathBuf> {
    let var = |name| std::env::var_os(name).map(PathBuf::from);
    let dir = var("PQLINK_CACHE")
        .or_else(|| Some(var("XDG_CACHE_HOME")?.join("pqlink")))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/pqlink")))
        .context("set PQLINK_CACHE to a directory for tool builds")?;
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(std::path::absolute(dir)?)
}

/// The cache's folder of this name, which `fill` has completed once.
pub(crate) fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache()?.join(name);
    // Several runs may share the cache; the second waits here, then finds the work done.
    let lock = File::create(folder.with_file_name(format!("{name}.lock")))?;
    lock.lock()?;
    let mark = folder.join("complete");
    if !mark.is_file() {
        eprintln!("getting {name}, once");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fill(&folder)?;
        File::create(mark)?;
    }
    Ok(folder)
}

/// The sysroot to build `target` against, or `None` if the compiler's own has it.
fn private_sysroot(target: &str) -> Result<Option<PathBuf>> {
    let own = PathBuf::from(rustc(&["--print", "sysroot"])?);
    if library_dir(&own, target).is_dir() {
        return Ok(None);
    }
    let banner = rustc(&["--version"])?;
    let version = banner.split(' ').nth(1).context("rustc gave no version")?;
    let cache = cache()?;
    let sysroot = cache.join(format!("sysroot-{version}"));
    let libraries = library_dir(&sysroot, target);
    if !libraries.is_dir() {
        // Several runs may share the cache; the second waits here, then finds the work done.
        let lock = File::create(cache.join("sysroot.lock"))?;
        lock.lock()?;
        if !libraries.is_dir() {
            library_sources(&own, version)
                .and_then(|sources| build_libraries(&sources, target, &libraries))
                .with_context(|| format!("no {target}; try `rustup target add {target}`"))?;
        }
    }
    Ok(Some(sysroot))
}

fn library_dir(sysroot: &Path, target: &str) -> PathBuf {
    sysroot.join("lib/rustlib").join(target).join("lib")
}

/// The manifest of the standard library's sources: rustup's component, or else conda-forge's.
fn library_sources(own_sysroot: &Path, version: &str) -> Result<PathBuf> {
    const MANIFEST: &str = "lib/rustlib/src/rust/library/Cargo.toml";
    if own_sysroot.join(MANIFEST).is_file() {
        return Ok(own_sysroot.join(MANIFEST));
    }
    let package = format!("rust-src={version}");
    let prefix = conda::install(&format!("rust-src-{version}"), &[package])?;
    Ok(prefix.join(MANIFEST))
}

fn build_libraries(manifest: &Path, target: &str, libraries: &Path) -> Result<()> {
    eprintln!("building the standard library for {target}, once");
    let parts = match target {
        ARMV7_LINUX => "sysroot --features backtrace,panic-unwind",
        _ => "alloc --features compiler-builtins-mem",
    };
    let build = libraries.with_file_name("build");
    shell::run(
        shell::cargo(&format!("build --locked --release --package {parts}"))
            .args(["--target", target, "--manifest-path"])
            .arg(manifest)
            .arg("--target-dir")
            .arg(&build)
            .env("RUSTC_BOOTSTRAP", "1")
            .env(ARMV7_LINKER.0, ARMV7_LINKER.1)
            .env_remove("CARGO_ENCODED_RUSTFLAGS")
            .env(
                "RUSTFLAGS",
                "-Zforce-unstable-if-unmarked -Cembed-bitcode=yes",
            ),
    )?;
    // The directory appears whole or not at all, so an interrupted build is never mistaken for one.
    fs::rename(build.join(target).join("release/deps"), libraries)?;
    Ok(fs::remove_dir_all(build)?)
}

fn rustc(args: &[&str]) -> Result<String> {
    let mut command = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    let text = shell::output(command.current_dir(shell::root()).args(args))?;
    Ok(text.trim().to_owned())
}
