//! A copy of the source in which changes are switched on one at a time, so that one build serves many.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

/// The variable that holds the number of the change in force.
pub(super) const SWITCH: &str = "PQLINK_MUTANT";

/// Goes at the end of a changed crate's `lib.rs`.
const READ_SWITCH: &str = r#"
extern crate std as host;
#[inline(never)]
fn mutant() -> usize {
    static NUMBER: host::sync::OnceLock<usize> = host::sync::OnceLock::new();
    *NUMBER.get_or_init(|| host::env::var("PQLINK_MUTANT").map_or(usize::MAX, |it| it.parse().unwrap()))
}
"#;

const PROFILE: &str = r#"
[profile.release.package]
hybrid-kem = { opt-level = 1, overflow-checks = true, incremental = true, codegen-units = 256 }
trng-pool = { opt-level = 1, overflow-checks = true, incremental = true, codegen-units = 256 }
"#;

/// New texts, by their files' names from the root.
pub(super) type Edits = BTreeMap<String, String>;

/// The checkout as it was when this was made, whatever happens to it during a long run.
pub(super) struct Scratch {
    pub(super) root: PathBuf,
    files: BTreeMap<String, Vec<u8>>,
}

impl Scratch {
    pub(super) fn new(name: &str) -> Result<Self> {
        let mut git = shell::tool("git", "apt-get install git")?;
        git.args([
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ]);
        let mut files = BTreeMap::new();
        for name in shell::output(&mut git)?.split_terminator('\0') {
            let path = shell::root().join(name);
            if path.is_file() {
                files.insert(name.to_owned(), fs::read(path)?);
            }
        }
        let root = shell::root().join("target").join(name);
        // A file that has left the checkout must leave the copy.
        let index = root.join("copied.txt");
        for name in fs::read_to_string(&index).unwrap_or_default().lines() {
            if !files.contains_key(name) && root.join(name).exists() {
                fs::remove_file(root.join(name))?;
            }
        }
        fs::create_dir_all(&root)?;
        fs::write(index, Vec::from_iter(files.keys().cloned()).join("\n"))?;
        Ok(Self { root, files })
    }

    pub(super) fn original(&self, name: &str) -> Result<&str> {
        let bytes = self
            .files
            .get(name)
            .with_context(|| format!("{name} is missing"))?;
        Ok(std::str::from_utf8(bytes)?)
    }

    /// Writes the tree with these edits and no others. Files that stay the same keep their dates.
    pub(super) fn write(&self, edits: &Edits) -> Result<()> {
        for (name, original) in &self.files {
            let addition = match name.as_str() {
                ".cargo/config.toml" => PROFILE,
                "hybrid-kem/src/lib.rs" | "trng-pool/src/lib.rs" => READ_SWITCH,
                _ => "",
            };
            let text = edits.get(name).map_or(&original[..], String::as_bytes);
            // What the switches add is not worth a warning.
            let head = if addition == READ_SWITCH {
                "#![allow(warnings)]\n"
            } else {
                ""
            };
            let bytes = [head.as_bytes(), text, addition.as_bytes()].concat();
            let path = self.root.join(name);
            if fs::read(&path).ok().as_ref() != Some(&bytes) {
                fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
                fs::write(path, bytes)?;
            }
        }
        Ok(())
    }

    /// `cargo test` with these arguments.
    pub(super) fn test(&self, args: &str) -> Command {
        let mut command = shell::cargo(&format!("test --locked --release {args}"));
        // A broken build must never land among the checkout's own.
        command
            .current_dir(&self.root)
            .env("CARGO_TARGET_DIR", self.root.join("target"))
            .env("RUST_BACKTRACE", "0");
        command
    }
}
