//! Numbers, units and the words of a column's name.

use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex_lite::Regex;

use crate::ask::ask;

/// Rules out the `forms` in which a cell cannot be read, unless it can be read in none.
pub(super) fn narrow<F>(forms: &mut Vec<F>, read: impl Fn(&F) -> Option<f64>) {
    if forms.len() > 1 && forms.iter().any(|form| read(form).is_some()) {
        forms.retain(|form| read(form).is_some());
    }
}

/// The value on which all `readings` of a cell agree, or else the `options` that choose one.
pub(super) fn agreed(mut readings: Vec<f64>, options: [&str; 2]) -> Result<Option<f64>> {
    readings.dedup();
    ensure!(readings.len() < 2, ask("it has two readings", options));
    Ok(readings.pop())
}

/// Whether `word` is in a list of words between spaces.
pub(super) fn among(word: &str, list: &str) -> bool {
    list.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}

pub(super) fn is_number(cell: &str) -> bool {
    let (number, _) = split_unit(cell);
    decimal(number, '.').or(decimal(number, ',')).is_some()
}

/// Splits `1.2 MB` into its number and its unit.
pub(super) fn split_unit(cell: &str) -> (&str, Option<Unit>) {
    let number = cell.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '/');
    let suffix = Some(&cell[number.len()..]).filter(|it| !it.is_empty());
    let unit = suffix.and_then(|it| it.parse().ok());
    (unit.map_or(cell, |_| number.trim_end()), unit)
}

/// A number whose decimal mark is `point`.
pub(super) fn decimal(text: &str, point: char) -> Option<f64> {
    let parse = |text: &str| text.parse().ok().filter(|it: &f64| it.is_finite());
    if text.chars().all(|c| c.is_ascii_digit()) {
        return parse(text);
    }
    let is_separator = |c: char| c != point && ",. '’_\u{a0}\u{202f}\u{2009}".contains(c);
    let (whole, fraction) = text.split_at(text.find(point).unwrap_or(text.len()));
    // Digits are grouped in threes, or in twos before the last three, as in India.
    let groups = Vec::from_iter(whole.split(is_separator).map(str::len));
    let is_grouped = matches!(groups[..], [1..=3, 3] | [1..=3, 2..=3, .., 3]);
    parse(&(whole.replace(is_separator, "") + &fraction.replace(point, ".")))
        .filter(|_| groups.len() == 1 || (is_grouped && !whole.starts_with('0')))
}

/// The words of a name: `rxInOctets` and `rx_in_octets` have the same, and `/` is `per`.
pub(super) fn words(name: &str) -> Vec<String> {
    // A direction is often glued on, as in `rxkB`, `txerr` and `inbytes`.
    const GLUED: &str = r"(?i)\b([rt]x)|\b(in|out)([kmg]i?b|bytes|octets|bits)";
    // A capital starts a word, except in `kB` or `MiB`.
    const WORD: &str = "(?:[kmg]|[kKMGT]i)B[a-z]*|[A-Z]*[^A-Z ]+|[A-Z]+";
    static RULES: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [GLUED, WORD].map(|it| Regex::new(it).expect("it is a constant")));
    let name = name.replace('/', " per ").replace('%', " percent ");
    let name = name.replace(|c: char| !c.is_alphanumeric(), " ");
    let name = RULES[0].replace_all(&name, "$1$2 $3");
    Vec::from_iter(RULES[1].find_iter(&name).map(|it| it.as_str().to_owned()))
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
