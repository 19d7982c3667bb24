//! Numbers, units and the words of a column's name.

use std::str::FromStr;

use anyhow::{Context, Result};

use crate::ask::ask;

/// A cell read with a decimal point and with a decimal comma; or month first and day first.
pub(super) type Readings = [Option<f64>; 2];

/// The reading that an option `chose`, or else the only one that some cell allows.
pub(super) fn settle(
    chose: Option<bool>,
    mut cells: impl Iterator<Item = Readings>,
) -> Option<usize> {
    let decisive = cells.find(|it| it[0].is_some() != it[1].is_some());
    chose
        .or(decisive.map(|it| it[1].is_some()))
        .map(usize::from)
}

/// A cell's value in the `settled` reading. If there is none, the two `options` must agree on it.
pub(super) fn pick(cell: Readings, settled: Option<usize>, options: [&str; 2]) -> Result<f64> {
    match (settled, cell) {
        (None, [one, other]) if one != other => Err(ask("it can be read in two ways", options)),
        _ => cell[settled.unwrap_or(0)].context("it is written in another way than the rest"),
    }
}

/// Whether `word` is in a list of words between spaces.
pub(super) fn among(word: &str, list: &str) -> bool {
    list.split(' ')
        .any(|other| other.eq_ignore_ascii_case(word))
}

pub(super) fn is_number(cell: &str) -> bool {
    quantity(cell).0 != [None; 2]
}

/// A number under each decimal mark, and the unit after it, if any.
pub(super) fn quantity(cell: &str) -> (Readings, Option<Unit>) {
    let digits = cell.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '/');
    let suffix = Some(&cell[digits.len()..]).filter(|it| !it.is_empty());
    let unit = suffix.and_then(|it| it.parse().ok());
    let number = unit.map_or(cell, |_| digits.trim_end());
    (['.', ','].map(|point| decimal(number, point)), unit)
}

fn decimal(text: &str, point: char) -> Option<f64> {
    if text.bytes().all(|c| c.is_ascii_digit()) {
        return text.parse().ok().filter(|it: &f64| it.is_finite());
    }
    let is_separator = |c: char| c != point && ",. '’_\u{a0}\u{202f}\u{2009}".contains(c);
    let whole = text.split(point).next()?;
    // Digits are grouped in threes, or in twos before the last three, as in India.
    let groups = Vec::from_iter(whole.split(is_separator).map(str::len));
    let is_grouped = matches!(groups[..], [1..=3, 3] | [1..=3, 2..=3, .., 3]);
    let is_sound = groups.len() == 1 || (is_grouped && !whole.starts_with('0'));
    let plain = whole.replace(is_separator, "") + &text[whole.len()..].replace(point, ".");
    plain
        .parse()
        .ok()
        .filter(|it: &f64| is_sound && it.is_finite())
}

/// The words of a name: `rxInOctets` and `rx_in_octets` have the same, and `/` is `per`.
pub(super) fn words(name: &str) -> Vec<String> {
    let (spaced, mut words) = (
        name.replace('/', " per ").replace('%', " percent "),
        Vec::new(),
    );
    for mut word in spaced.split(|c: char| !c.is_alphanumeric()) {
        // A direction is often glued on, as in `rxkB`, `txerr` and `inbytes`.
        let splits = [2, 3].map(|at| word.split_at_checked(at).unwrap_or_default());
        let is_glued = |(way, rest): &(&str, &str)| {
            among(way, "rx tx") || (among(way, "in out") && rest.parse::<Unit>().is_ok())
        };
        if let Some((way, rest)) = splits.into_iter().find(is_glued) {
            words.push(way.to_owned());
            word = rest;
        }
        while !word.is_empty() {
            let mut capitals = word.match_indices(char::is_uppercase).map(|it| it.0);
            let end = capitals.find(|&at| word[..at].ends_with(char::is_lowercase));
            // The capital in `MiB` or `kBytes` does not start a word.
            let end = end.filter(|_| word.parse::<Unit>().is_err());
            let (first, rest) = word.split_at(end.unwrap_or(word.len()));
            words.push(first.to_owned());
            word = rest;
        }
    }
    words
}

/// Whether a word of `name` is in `list`, with or without a plural's `s`.
pub(super) fn mentions(name: &str, list: &str) -> bool {
    let is_listed = |it: &String| among(it, list) || among(it.trim_end_matches('s'), list);
    words(name).iter().any(is_listed)
}

/// The length of a unit of time.
pub(super) fn seconds(word: &str) -> Option<f64> {
    let units = [
        ("ns nanos nanoseconds", 1e-9),
        ("us µs usec micros microseconds", 1e-6),
        ("ms msec millis milliseconds", 1e-3),
        ("cs", 1e-2),
        ("s sec secs second seconds", 1.0),
        ("min mins minute minutes", 60.0),
        ("h hr hour hours", 3600.0),
        ("day days", 86_400.0),
    ];
    Some(units.iter().find(|unit| among(word, unit.0))?.1)
}

/// So many bytes, or so many in each period of `seconds`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Unit {
    pub(super) bytes: f64,
    pub(super) seconds: Option<f64>,
}

pub(super) const BYTE: Unit = Unit {
    bytes: 1.0,
    seconds: None,
};

/// Reads `B`, `MiB`, `octets`, `kbit/min`, `Mbps` and the like. Of `b` and `B`, `b` is the bit.
impl FromStr for Unit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HELP: &str = "expected a unit such as B, MiB, B/s, kbit/s or MB/min";
        let per_second = text.strip_suffix("ps").or(text.strip_suffix("PS"));
        let (size, seconds) = match text.split_once('/') {
            Some((size, period)) => (size, Some(seconds(period).ok_or(HELP)?)),
            None => (per_second.unwrap_or(text), per_second.map(|_| 1.0)),
        };
        let lower = size.to_ascii_lowercase();
        let mut names = ["bytes", "byte", "octets", "bits", "bit", "b"].iter();
        let prefix = names.find_map(|it| lower.strip_suffix(it)).ok_or(HELP)?;
        let mut prefixes = ["", "k ki kilo", "m mi mega", "g gi giga", "t ti tera"].iter();
        let power = prefixes.position(|it| among(prefix, it)).ok_or(HELP)?;
        let base: f64 = if prefix.ends_with('i') { 1024. } else { 1000. };
        let is_bits = lower.contains("bit") || size.ends_with('b') || text.ends_with("BPS");
        let bytes = base.powi(power as i32) / if is_bits { 8.0 } else { 1.0 };
        Ok(Self { bytes, seconds })
    }
}

/// The unit that a column's name states.
pub(super) fn unit_in(name: &str) -> Option<Unit> {
    let parse = |word: &String| match word.as_str() {
        // A lone letter is a unit in `In (B)` and `B/s`, but not in `link_b`.
        "b" | "B" if !name.contains(['(', '[', '/']) => None,
        // Names are often all in lower case: `rx_mb` is megabytes, as `rx_mbps` is megabits.
        "kb" | "mb" | "gb" | "kib" | "mib" | "gib" if !name.contains("b/") => {
            word.to_uppercase().parse().ok()
        }
        word => word.parse().ok(),
    };
    let mut unit: Unit = words(name).iter().rev().find_map(parse)?;
    unit.seconds = unit.seconds.or(period_in(name));
    Some(unit)
}

/// The period of a rate that is named like `errors/min`, `bytes_per_second` or `bytes_s`.
pub(super) fn period_in(name: &str) -> Option<f64> {
    let words = words(name);
    let stated = words.iter().skip_while(|word| !among(word, "per")).nth(1);
    seconds(stated.or(words.last().filter(|word| among(word, "s sec")))?)
}
