//! Errors for a file that can be read in more than one way.

use std::fmt::Display;

use anyhow::{Error, anyhow};

/// An error that gives `cause`, and then this run's command with each of `options` added.
///
/// A word in capitals stands for what only the user knows.
pub(crate) fn ask(cause: impl Display, options: impl IntoIterator<Item: Display>) -> Error {
    let words = std::env::args_os().map(|word| quote(&word.to_string_lossy()));
    let command = Vec::from_iter(words).join(" ");
    let commands = options
        .into_iter()
        .map(|it| format!("\n    {command} {it}"));
    anyhow!("{cause}\nTo settle it, run:{}", String::from_iter(commands))
}

/// `text` as one word of a shell's command, which cannot steer the terminal.
pub(crate) fn quote(text: &str) -> String {
    let text = text.replace(char::is_control, "\u{fffd}");
    shlex::try_quote(&text).unwrap_or_default().into_owned()
}
