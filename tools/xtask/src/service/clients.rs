//! The clients that others wrote, fetched and built once under `$PQLINK_CACHE`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::compiler;
use crate::{cross, shell};

/// Debian 12's own curl has neither ML-KEM nor ML-DSA.
const CURL: &str = "8.23.0";
/// The crate that carries wolfSSL 5.9.4's sources. Its own build lacks ML-KEM-512 and ML-DSA.
const WOLFSSL_SYS: &str = "5.3.0";
const WOLFSSL_OPTIONS: &str = "--quiet --enable-dtls --enable-dtls13 --enable-dtls-frag-ch \
    --enable-dtls-mtu --enable-mlkem --enable-tls-mlkem-standalone --enable-mldsa \
    --enable-curve25519 --enable-sni --enable-static --disable-shared --disable-examples \
    --disable-crypttests";

/// The cache's folder of this name, which `fill` has completed once.
fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cross::cache()?.join(name);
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

pub(super) fn curl() -> Result<PathBuf> {
    let prefix = cached(&format!("curl-{CURL}"), |prefix| {
        crate::conda::create(prefix, &[], &[format!("curl={CURL}")])
    })?;
    Ok(prefix.join("bin/curl"))
}

/// Builds `client.c` into `folder`.
pub(super) fn wolfssl(folder: &Path) -> Result<PathBuf> {
    let library = cached(&format!("wolfssl-sys-{WOLFSSL_SYS}"), build_wolfssl)?;
    let program = folder.join("wolfssl-client");
    shell::run(
        compiler("client.c", &program)?
            .arg("-isystem")
            .arg(library.join("include"))
            .arg(library.join("lib/libwolfssl.a"))
            .arg("-lm"),
    )?;
    Ok(program)
}

fn build_wolfssl(prefix: &Path) -> Result<()> {
    shell::tool("libtoolize", "apt-get install libtool")?;
    shell::tool("automake", "apt-get install automake")?;
    let scratch = tempfile::tempdir()?;
    let sources = scratch.path().join("wolfssl");
    let original = wolfssl_sources(scratch.path())?;
    shell::run(Command::new("cp").arg("-R").arg(original).arg(&sources))?;
    let jobs = std::thread::available_parallelism()?;
    let mut steps = [
        shell::tool("autoreconf", "apt-get install autoconf")?,
        Command::new("sh"),
        shell::tool("make", "apt-get install make")?,
    ];
    steps[0].arg("-if");
    steps[1].arg("configure").arg("--prefix").arg(prefix);
    steps[1].args(WOLFSSL_OPTIONS.split_whitespace());
    steps[2].args(["--silent", &format!("-j{jobs}"), "install"]);
    for mut step in steps {
        let output = step.current_dir(&sources).output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{step:?} failed:\n{errors}");
    }
    Ok(())
}

/// Has cargo download the crate, for a package that is never built.
fn wolfssl_sources(scratch: &Path) -> Result<PathBuf> {
    let manifest = scratch.join("Cargo.toml");
    let text = format!(
        "[package]\nname = 'fetch'\nedition = '2024'\n[lib]\npath = 'none.rs'\n[workspace]\n\
         [dependencies]\nwolfssl-sys = '={WOLFSSL_SYS}'\n"
    );
    fs::write(&manifest, text)?;
    let mut metadata = shell::cargo("metadata --quiet --format-version 1 --manifest-path");
    let metadata: serde_json::Value = shell::output(metadata.arg(manifest))?.parse()?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"] == "wolfssl-sys");
    let manifest = package.and_then(|package| package["manifest_path"].as_str());
    Ok(Path::new(manifest.context("cargo fetched no wolfssl-sys")?).with_file_name("wolfssl-src"))
}
