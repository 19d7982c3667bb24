//! wolfSSL, as a peer for the checks. It is under the GPL, so it is never shipped.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cross, shell};

/// The crate that carries wolfSSL 5.9.4's sources. Its own build lacks ML-KEM-512 and ML-DSA.
const WOLFSSL_SYS: &str = "5.3.0";
const WOLFSSL_OPTIONS: &str = "--quiet --enable-dtls --enable-dtls13 --enable-dtls-frag-ch \
    --enable-dtls-mtu --enable-mlkem --enable-tls-mlkem-standalone --enable-mldsa \
    --enable-curve25519 --enable-sni --enable-static --disable-shared --disable-examples \
    --disable-crypttests --enable-dtlscid --enable-psk --enable-maxfragment";

/// Makes a program for the host from one C file.
pub(crate) fn link(source: &Path, program: &Path) -> Result<()> {
    let library = cross::cached(&format!("wolfssl-{WOLFSSL_SYS}-both-ends"), build)?;
    let mut cc = shell::tool("cc", "apt-get install gcc")?;
    cc.args("-O2 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror".split(' '));
    cc.arg(source).arg("-o").arg(program);
    cc.arg("-isystem").arg(library.join("include"));
    shell::run(cc.arg(library.join("lib/libwolfssl.a")).arg("-lm"))
}

fn build(prefix: &Path) -> Result<()> {
    shell::tool("libtoolize", "apt-get install libtool")?;
    shell::tool("automake", "apt-get install automake")?;
    let scratch = tempfile::tempdir()?;
    let sources = scratch.path().join("wolfssl");
    let original = self::sources()?;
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

pub(crate) fn sources() -> Result<PathBuf> {
    Ok(crate::sources::of_crate("wolfssl-sys", WOLFSSL_SYS)?.join("wolfssl-src"))
}
