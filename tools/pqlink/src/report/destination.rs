//! The file that `--report` names.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Page;

/// Every report has this after its title, and has had since the first release.
const SIGNATURE: &str =
    "</title>\n<style>\nbody { font: 15px/1.5 system-ui, sans-serif; color: #1c2430;";

/// A path that holds nothing but an earlier report. As an option's type it is checked with the
/// arguments, so that a mistake costs no long run.
#[derive(Clone)]
pub(crate) struct Destination(PathBuf);

impl Destination {
    pub(crate) fn parser() -> impl clap::builder::TypedValueParser<Value = Self> {
        use clap::builder::TypedValueParser;
        clap::builder::PathBufValueParser::new().try_map(|path| check(&path).map(|()| Self(path)))
    }

    pub(crate) fn save(&self, page: &Page) -> Result<()> {
        let write = || Ok::<_, anyhow::Error>(fs::write(&self.0, page.to_string())?);
        let saved = check(&self.0).and_then(|()| write());
        saved.with_context(|| format!("cannot write {}", self.0.display()))
    }
}

fn check(path: &Path) -> Result<()> {
    let Ok(about) = fs::metadata(path) else {
        return Ok(());
    };
    #[cfg(unix)]
    {
        // A pipe or a terminal, such as /dev/stdout, has no contents to lose.
        use std::os::unix::fs::FileTypeExt;
        if about.file_type().is_fifo() || about.file_type().is_char_device() {
            return Ok(());
        }
    }
    let mut head = zeroize::Zeroizing::new(Vec::with_capacity(8192));
    File::open(path)?.take(8000).read_to_end(&mut head)?;
    let is_report = head.starts_with(b"<!DOCTYPE html>")
        && head
            .windows(SIGNATURE.len())
            .any(|it| it == SIGNATURE.as_bytes());
    ensure!(
        head.is_empty() || is_report,
        "the report would overwrite a file that is not an earlier report"
    );
    Ok(())
}
