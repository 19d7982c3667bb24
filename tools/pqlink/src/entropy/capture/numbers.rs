//! Decides whether a list of numbers is bits, hex or decimal, and turns it into bytes.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::{Capture, Format, Options};
use crate::ask::ask;

/// The digits of a number, without a sign, `0x` or C's suffixes.
pub(super) fn digits(word: &str) -> Option<&str> {
    let digits = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => word[2..].trim_end_matches(['u', 'U', 'l', 'L']),
        [b'-' | b'+', b'0'..=b'9', ..] => &word[1..],
        _ => word,
    };
    Some(digits).filter(|it| !it.is_empty() && it.bytes().all(|c| c.is_ascii_hexdigit()))
}

/// The value of a number with a decimal point, as NumPy and spreadsheets write even whole ones.
pub(super) fn float(word: &str) -> Option<f64> {
    word.contains('.').then(|| word.parse().ok())?
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split_ascii_whitespace()
}

type Sort = fn(&str) -> bool;
const PREFIXED: Sort = |it| it.contains(['x', 'X']);
const LETTERS: Sort = |it| it.bytes().any(|c| c > b'9') && float(it).is_none();
const BITS: Sort = |it| it.bytes().all(|c| matches!(c, b'0' | b'1'));
const PADDED: Sort = |it| it.len() > 1 && it.starts_with('0');
/// In hex, these are bytes below 0x10.
const SMALL: Sort = |it| it.len().is_multiple_of(2) && it.bytes().step_by(2).all(|c| c == b'0');

/// Numbers alone, each on the line that it had in the file.
struct List<'a> {
    text: &'a str,
    count: usize,
    /// The lengths of all but the last, which may have been cut short.
    lengths: BTreeSet<usize>,
}

impl List<'_> {
    fn all(&self, sort: Sort) -> bool {
        words(self.text).all(sort)
    }

    /// Whether some are of this sort. Very few are strays, which must not decide for the `rest`.
    fn some(&self, sort: impl Fn(&str) -> bool, rest: &str) -> Result<bool> {
        let count = words(self.text).filter(|it| sort(it)).take(4).count();
        if (1..4).contains(&count) && count * 20 <= self.count {
            refuse(self.text, &sort, rest)?;
        }
        Ok(count > 0)
    }

    fn format(&self) -> Result<Format> {
        let (text, is_uniform) = (self.text, self.lengths.len() == 1);
        let longest = self.lengths.last().copied().unwrap_or(0);
        let is_padded = words(text).any(PADDED);
        if self.some(PREFIXED, "without 0x")? {
            refuse(text, &|it| it != "0" && !PREFIXED(it), "hex with 0x")?;
            Ok(Format::Hex)
        } else if !self.some(|it| !BITS(it), "only 0 and 1")? {
            let is_plain = is_uniform && (!(2..=4).contains(&longest) || self.count < 32);
            let cause = "no number has a leading zero, so each may stand alone";
            let options = ["--radix 2", "--format decimal"].into_iter();
            ensure!(
                is_plain || is_padded,
                ask(cause, options.take(1 + usize::from(longest <= 3)))
            );
            let doubt = || ask("every other digit is 0", ["--format hex", "--format bits"]);
            ensure!(!self.all(SMALL) || !text.contains('1'), doubt());
            Ok(Format::Bits)
        } else if self.some(LETTERS, "decimal")? || self.all(SMALL) {
            Ok(Format::Hex)
        } else if is_uniform && is_padded && longest % 3 == 0 && !text.contains(['8', '9', '.']) {
            bail!(ask("its digits could be octal", ["--radix BASE"]))
        } else if (longest > 20 || (is_uniform && longest % 2 == 0)) && !text.contains(['-', '.']) {
            bail!(ask(
                "its digits could be hex or decimal",
                ["--format hex", "--format decimal"]
            ))
        } else {
            Ok(Format::Decimal)
        }
    }

    fn read_hex(&self, options: &Options, capture: &mut Capture) -> Result<()> {
        let (text, is_uniform) = (self.text, self.lengths.len() == 1);
        let longest = self.lengths.last().copied().unwrap_or(0);
        refuse(text, &|it| it.contains(['-', '+', '.']), "hex")?;
        if (3..=16).contains(&longest) && !PREFIXED(text) {
            self.some(|it| it.len() == longest, "shorter")?;
        }
        // An odd length means that `%x` dropped leading zeros, so each number stands alone.
        let is_odd = self.lengths.iter().any(|it| it % 2 == 1);
        let is_bare = is_odd && (is_uniform || !words(text).any(PADDED));
        let is_told = options.low_bits && options.word.is_none();
        if PREFIXED(text) || (longest <= 16 && (is_bare || is_told)) {
            return read_words(text, 16, None, options, capture);
        } else if is_odd && !is_uniform {
            refuse(text, &|it| it.len() % 2 == 1, "whole bytes of hex")?;
        }
        capture.reading.insert_str(0, "hex");
        read_digits(text, 4, 2, capture)
    }
}

/// Reads `text`, which is numbers alone, each on the line that it had in the file.
pub(super) fn read(text: &str, options: &Options, capture: &mut Capture) -> Result<()> {
    let count = words(text).count();
    let mut lengths = BTreeSet::new();
    lengths.extend(words(text).take(count.max(2) - 1).map(str::len));
    let list = List {
        text,
        count,
        lengths,
    };
    if let Some(radix) = options.radix {
        return read_words(text, radix, None, options, capture);
    } else if list.all(|it| it.len() > 2 && it.strip_prefix("0b").is_some_and(BITS)) {
        return read_words(&text.replace("0b", ""), 2, None, options, capture);
    }
    match options.format.map_or_else(|| list.format(), Ok)? {
        Format::Decimal => read_words(text, 10, None, options, capture),
        Format::Bits => {
            refuse(text, &|it| !BITS(it), "only 0 and 1")?;
            capture.bits = options.bits.unwrap_or(1);
            capture.reading.insert_str(0, "text of 0 and 1");
            read_digits(text, 1, capture.bits.into(), capture)
        }
        _ => list.read_hex(options, capture),
    }
}

fn refuse(list: &str, sort: &dyn Fn(&str) -> bool, rest: &str) -> Result<()> {
    match list.lines().position(|line| words(line).any(sort)) {
        Some(at) => bail!(
            "line {} is unlike the rest, which is {rest}; mend or delete it",
            at + 1
        ),
        None => Ok(()),
    }
}

/// Joins each `count` digits of `width` bits into a byte.
fn read_digits(list: &str, width: u32, count: usize, capture: &mut Capture) -> Result<()> {
    let digits = Vec::from_iter(list.chars().filter_map(|c| Some(c.to_digit(16)? as u8)));
    let join = |digits: &[u8]| digits.iter().fold(0, |all, digit| all << width | digit);
    capture.bytes = digits.chunks_exact(count).map(join).collect();
    let warning = "the last sample is cut short, and was left out";
    capture
        .warnings
        .extend((digits.len() % count > 0).then(|| warning.into()));
    Ok(())
}

/// Reads each number as one word, of `width` bits if the format says so. A negative number is taken
/// in two's complement.
pub(super) fn read_words(
    list: &str,
    radix: u32,
    width: Option<u32>,
    options: &Options,
    capture: &mut Capture,
) -> Result<()> {
    let value = |word: &str| {
        let whole = float(word).filter(|it| it.fract() == 0.0 && it.abs() < 1e15);
        let digits = digits(word).filter(|_| radix == 16 || !word.contains('x'));
        let size = digits.and_then(|it| u128::from_str_radix(it, radix).ok());
        let size = size.or(whole.map(|it| it.abs() as u128))?;
        Some(if word.starts_with('-') && size > 0 {
            (size.wrapping_neg(), size - 1)
        } else {
            (size, size)
        })
    };
    refuse(
        list,
        &|it| value(it).is_none(),
        &format!("whole numbers in base {radix}"),
    )?;
    let size = |word: &str| value(word).map_or(0, |it| 128 - it.1.leading_zeros());
    let most = words(list).map(size).fold(1, u32::max);
    let needed = width.unwrap_or(most + u32::from(list.contains('-')));
    let fitting = width
        .map_or(needed.next_power_of_two(), |it| it)
        .div_ceil(8) as usize;
    capture.word = options.word.unwrap_or(fitting).min(16);
    let limit = width.unwrap_or(128).min(8 * capture.word as u32);
    refuse(
        list,
        &|it| size(it) > limit,
        &format!("at most {limit} bits"),
    )?;
    let is_full = needed == 8 * fitting as u32 && (radix != 10 || width.is_some());
    if needed > 8 && !is_full && !options.low_bits && options.word.is_none() {
        let line = 1 + list
            .lines()
            .take_while(|it| words(it).all(|it| size(it) < most))
            .count();
        let cause =
            format!("line {line} has a {needed}-bit number, and a sample has at most 8 bits");
        let whole = (needed == 8 * fitting as u32).then(|| format!("--word-bits {needed}"));
        bail!(ask(
            cause,
            whole.into_iter().chain(["--bits N --low-bits".into()])
        ));
    }
    capture.bits = width.filter(|&it| it < 8).unwrap_or(0) as u8;
    capture
        .reading
        .insert_str(0, &format!("numbers in base {radix}"));
    for (value, _) in words(list).filter_map(value) {
        let value = value & (u128::MAX >> (128 - limit));
        capture.bytes.try_reserve(16)?;
        capture
            .bytes
            .extend(&value.to_be_bytes()[16 - capture.word..]);
    }
    Ok(())
}
