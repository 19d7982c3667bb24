//! `pqlink policy`: what a rotation policy would do on recorded traffic, and how to tune it.

mod settings;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub(crate) use settings::Settings;

/// The longest settings file, in bytes.
const MAX_SETTINGS: usize = 1 << 20;

/// Reads the value of a `--policy` option: a preset's name, or else a TOML file.
pub(crate) fn load(preset_or_file: &Path) -> Result<Settings> {
    if let Some(preset) = preset_or_file.to_str().and_then(Settings::preset) {
        return Ok(preset);
    }
    let name = preset_or_file.display();
    let presets = settings::PRESETS.map(|preset| preset.0).join(", ");
    let file = File::open(preset_or_file).with_context(|| {
        format!("policy {name} is neither a preset ({presets}) nor a readable file")
    })?;
    let read = || {
        let text =
            std::io::read_to_string(crate::text::decode(file).take(MAX_SETTINGS as u64 + 1))?;
        ensure!(text.len() <= MAX_SETTINGS, "longer than the limit of 1 MiB");
        Settings::parse(&text)
    };
    read().with_context(|| format!("cannot load the policy in {name}"))
}
