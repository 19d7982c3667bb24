//! One line of a list or a serial log: a label, perhaps empty, and then numbers.

use super::numbers::{digits, float};

#[derive(Clone, Copy, Default)]
pub(super) struct Line<'a> {
    pub(super) label: &'a str,
    pub(super) numbers: &'a str,
}

impl<'a> Line<'a> {
    /// A `prefix` stands for the label, so that all the lines that have it are of one kind.
    pub(super) fn split(line: &'a str, prefix: Option<&'a str>) -> Self {
        let is_end = |c| is_separator(c) || "}]".contains(c);
        let line = without_comment(line).trim_end_matches(is_end);
        let mut label = line;
        loop {
            let before = label.trim_end_matches(|c| !is_separator(c) && !ends_label(c));
            let (word, numbers) = (&label[before.len()..], &line[label.len()..]);
            // The seconds of `12:00:01` are a time, and so is a fraction before whole numbers.
            let is_seconds = matches!(before.as_bytes(), [.., b':', _, b'0'..=b'9', b':']);
            let is_float = float(word).is_some() && words(numbers).all(|it| it.contains('.'));
            if is_seconds || !(digits(word).is_some() || is_float) {
                let label = prefix.unwrap_or(label);
                return Self { label, numbers };
            }
            label = before.trim_end_matches(is_separator);
        }
    }

    /// The one number that follows `label`, as in `x=12 y=7`.
    pub(super) fn named(line: &'a str, label: &'a str) -> Self {
        let next = fields(line).skip_while(|&it| it != label).nth(1);
        let numbers = next.filter(|it| digits(it).is_some()).unwrap_or("");
        Self { label, numbers }
    }

    /// The label without its numbers and spaces. The start of an array is no label at all.
    pub(super) fn kind(self) -> String {
        let mut kind = String::new();
        for piece in self.label.split_inclusive(|c: char| !c.is_alphanumeric()) {
            let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
            let varies = word.starts_with(char::is_numeric) || digits(word).is_some();
            kind += if varies { "#" } else { word };
            kind += piece[word.len()..].trim().trim_matches(['+', '-']);
        }
        if kind.ends_with(['{', '[']) {
            kind.clear();
        }
        kind
    }

    /// Whether `other` has mostly digits, line noise or a second label where this line has numbers.
    pub(super) fn is_damaged_as(self, other: &str) -> bool {
        let rest = other.get(self.label.len()..).unwrap_or("");
        let is_joined = self.label.len() > 2 && rest.contains(self.label.trim());
        let rest = rest.replace(is_separator, "");
        let has_noise = rest.contains(|c: char| c.is_control() || c == '\u{fffd}');
        let junk = rest.matches(|c: char| !c.is_ascii_hexdigit() && c != 'x');
        let is_near = junk.count() <= (rest.len() / 8).max(1);
        rest.contains(char::is_numeric) && (is_near || has_noise || is_joined)
    }
}

pub(super) fn words(numbers: &str) -> impl Iterator<Item = &str> {
    numbers.split(is_separator).filter(|word| !word.is_empty())
}

/// The names and numbers of a label. A time of day stays whole.
pub(super) fn fields(label: &str) -> impl Iterator<Item = &str> {
    let fields = label.split(|c| is_separator(c) || c == '}' || (ends_label(c) && c != ':'));
    let fields = fields.map(|field| field.trim_matches(':'));
    fields.filter(|field| !field.is_empty())
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || matches!(c, ',' | ';' | '"' | '\'' | '\0' | '\x1a' | '\u{feff}')
}

fn ends_label(c: char) -> bool {
    !c.is_ascii_alphanumeric() && ":：=>|])[({".contains(c)
}

/// Drops a comment, or the text column of a dump.
fn without_comment(mut line: &str) -> &str {
    if !line.contains(['|', '/', '#']) {
        return line;
    }
    if let Some((before, _)) = line.split_once(" |")
        && (line.ends_with('|') || words(before).count() >= 8)
    {
        line = before;
    }
    if line.trim_start().starts_with("/*") {
        line = line.split_once("*/").map_or("", |parts| parts.1);
    }
    for comment in ["//", "/*", "# "] {
        line = line.split_once(comment).map_or(line, |parts| parts.0);
    }
    line
}

/// Puts spaces in `a1:b2:c3` and `A1-B2-C3`, if the lines of `text` end so.
pub(super) fn space_out(text: String) -> String {
    // Seven pairs are more than a time or a MAC address has.
    if text.lines().take(500).all(|it| joined(it).1.len() < 20) {
        return text;
    }
    let spaced = |(start, end): (&str, &str)| format!("{start}{}\n", end.replace([':', '-'], " "));
    text.lines().map(joined).map(spaced).collect()
}

/// Splits off a line's last word if it is pairs of hex digits joined by colons or hyphens.
fn joined(line: &str) -> (&str, &str) {
    let start = line.trim_end().trim_end_matches(|c| !is_separator(c));
    let end = line[start.len()..].trim_end();
    let is_pair = |pair: &str| pair.len() == 2 && digits(pair).is_some();
    match end.split_terminator([':', '-']).all(is_pair) {
        true => (start, end),
        false => (line, ""),
    }
}
