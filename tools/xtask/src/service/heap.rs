//! The live heap of a server in another process.
//!
//! Its resident size would not do: most of that is the program's own file, whose pages the kernel
//! drops and reads again as it pleases.

use std::io;
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::{Context, Result};

use super::compiler;
use super::site::Site;
use crate::shell;

/// Has a command that runs in the site's folder load `heap.c`. A site has room for one.
pub(super) fn attach(site: &Site, command: &mut Command) -> Result<()> {
    let probe = site.path("heap.so");
    shell::run(compiler("heap.c", &probe)?.args(["-shared", "-fPIC", "-pthread"]))?;
    command.env("LD_PRELOAD", probe);
    // Freed chunks in glibc's thread caches count as in use, and would pass for a slow leak.
    command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    Ok(())
}

pub(super) fn kib(site: &Site) -> Result<u64> {
    let probe = UnixStream::connect(site.path("heap")).context("the server has ended")?;
    Ok(io::read_to_string(probe)?.parse::<u64>()? / 1024)
}
