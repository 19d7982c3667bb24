//! Decides whether a list of numbers is bits, hex or decimal, and turns it into bytes.
//!
//! A list is numbers alone, each on the line that it had in the file.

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

type Sort = fn(&str) -> bool;
const PREFIXED: Sort = |it| it.contains(['x', 'X']);
const LETTERS: Sort = |it| it.bytes().any(|c| c > b'9') && float(it).is_none();
const BITS: Sort = |it| it.bytes().all(|c| matches!(c, b'0' | b'1'));
const PADDED: Sort = |it| it.len() > 1 && it.starts_with('0');
/// In hex, these are bytes below 0x10.
const SMALL: Sort = |it| it.len().is_multiple_of(2) && it.bytes().step_by(2).all(|c| c == b'0');

pub(super) fn read(list: &str, options: &Options, capture: &mut Capture) -> Result<()> {
    let words = list.split_ascii_whitespace();
    let (count, mut lengths) = (words.clone().count(), BTreeSet::new());
    // The last number may have been cut short.
    lengths.extend(words.clone().take(count.max(2) - 1).map(str::len));
    let (is_uniform, longest) = (lengths.len() == 1, *lengths.last().unwrap_or(&0));
    let is_padded = words.clone().any(PADDED);
    let all = |sort: Sort| words.clone().all(sort);
    // Very few of a sort are strays, which must not decide for the rest.
    let some = |sort: &dyn Fn(&str) -> bool, rest| {
        let found = words.clone().filter(|it| sort(it)).take(4).count();
        let are_strays = (1..4).contains(&found) && found * 20 <= count;
        refuse(list, |it| are_strays && sort(it), rest).map(|_| found > 0)
    };

    let format = if let Some(radix) = options.radix {
        return read_words(list, radix, None, options, capture);
    } else if all(|it| it.len() > 2 && it.strip_prefix("0b").is_some_and(BITS)) {
        return read_words(&list.replace("0b", ""), 2, None, options, capture);
    } else if let Some(format) = options.format {
        format
    } else if some(&PREFIXED, "without 0x")? {
        refuse(list, |it| it != "0" && !PREFIXED(it), "hex with 0x")?;
        Format::Hex
    } else if !some(&|it| !BITS(it), "only 0 and 1")? {
        if !is_padded && (!is_uniform || ((2..=4).contains(&longest) && count >= 32)) {
            let options = &["--radix 2", "--format decimal"][..1 + usize::from(longest <= 3)];
            bail!(ask("no number has a leading zero", options));
        }
        let doubt = ask("every other digit is 0", ["--format hex", "--format bits"]);
        ensure!(!all(SMALL) || !list.contains('1'), doubt);
        Format::Bits
    } else if some(&LETTERS, "decimal")? || all(SMALL) {
        Format::Hex
    } else if is_uniform && is_padded && longest % 3 == 0 && !list.contains(['8', '9', '.']) {
        bail!(ask("its digits could be octal", ["--radix BASE"]))
    } else if (longest > 20 || (is_uniform && longest % 2 == 0)) && !list.contains(['-', '.']) {
        let options = ["--format hex", "--format decimal"];
        bail!(ask("its digits could be hex or decimal", options))
    } else {
        Format::Decimal
    };

    if format == Format::Decimal {
        return read_words(list, 10, None, options, capture);
    } else if format == Format::Bits {
        refuse(list, |it| !BITS(it), "only 0 and 1")?;
        capture.bits = options.bits.unwrap_or(1);
        capture.reading.insert_str(0, "text of 0 and 1");
        return read_digits(list, 1, capture.bits.into(), capture);
    }
    refuse(list, |it| it.contains(['-', '+', '.']), "hex")?;
    if (3..=16).contains(&longest) && !PREFIXED(list) {
        some(&|it| it.len() == longest, "shorter")?;
    }
    // An odd length means that `%x` dropped leading zeros, so each number stands alone.
    let is_odd = lengths.iter().any(|it| it % 2 == 1);
    let is_told = options.low_bits && options.word.is_none();
    if PREFIXED(list) || (longest <= 16 && (is_told || (is_odd && (is_uniform || !is_padded)))) {
        return read_words(list, 16, None, options, capture);
    } else if is_odd && !is_uniform {
        refuse(list, |it| it.len() % 2 == 1, "whole bytes of hex")?;
    }
    capture.reading.insert_str(0, "hex");
    read_digits(list, 4, 2, capture)
}

/// The first line that has a number of this sort.
fn line_with(list: &str, sort: impl Fn(&str) -> bool) -> Option<usize> {
    let has = |line: &str| line.split_ascii_whitespace().any(&sort);
    Some(1 + list.lines().position(has)?)
}

fn refuse(list: &str, sort: impl Fn(&str) -> bool, rest: &str) -> Result<()> {
    match line_with(list, sort) {
        Some(line) => bail!("line {line} is unlike the rest, which is {rest}; mend or delete it"),
        None => Ok(()),
    }
}

/// Joins each `count` digits of `width` bits into a byte.
fn read_digits(list: &str, width: u32, count: usize, capture: &mut Capture) -> Result<()> {
    let digits = Vec::from_iter(list.chars().filter_map(|c| Some(c.to_digit(16)? as u8)));
    let join = |digits: &[u8]| digits.iter().fold(0, |all, digit| all << width | digit);
    capture.bytes = digits.chunks_exact(count).map(join).collect();
    let warning = (digits.len() % count > 0).then_some("the last sample is cut short, and unused");
    capture.warnings.extend(warning.map(Into::into));
    Ok(())
}

/// A whole number in two's complement, and how many bits it has besides the sign.
fn value(word: &str, radix: u32) -> Option<(u128, u32)> {
    let whole = float(word).filter(|it| it.fract() == 0.0 && it.abs() < 1e15);
    let digits = digits(word).filter(|_| radix == 16 || !word.contains('x'));
    let size = digits.and_then(|it| u128::from_str_radix(it, radix).ok());
    Some(match size.or(whole.map(|it| it.abs() as u128))? {
        size @ 1.. if word.starts_with('-') => (!(size - 1), 128 - (size - 1).leading_zeros()),
        size => (size, 128 - size.leading_zeros()),
    })
}

/// Reads each number as one word, of `width` bits if the format says so.
pub(super) fn read_words(
    list: &str,
    radix: u32,
    width: Option<u32>,
    options: &Options,
    capture: &mut Capture,
) -> Result<()> {
    let words = list.split_ascii_whitespace();
    let base = format!("numbers in base {radix}");
    refuse(list, |it| value(it, radix).is_none(), &base)?;
    let size = |word: &str| value(word, radix).map_or(0, |(_, size)| size);
    let most = words.clone().map(size).fold(1, u32::max);
    let needed = width.unwrap_or(most + u32::from(list.contains('-')));
    let fitting = width.unwrap_or(needed.next_power_of_two()).div_ceil(8);
    let word = options.word.unwrap_or(fitting as usize).min(16);
    let limit = width.unwrap_or(128).min(8 * word as u32);
    refuse(list, |it| size(it) > limit, &format!("of {limit} bits"))?;
    // Wide numbers are a stream of bytes only if they fill their words, and are not readings.
    let is_full = needed == 8 * fitting;
    let is_stream = is_full && (radix != 10 || width.is_some());
    if needed > 8 && !is_stream && !options.low_bits && options.word.is_none() {
        let line = line_with(list, |it| size(it) == most).unwrap_or(1);
        let cause = format!("line {line} has a {needed}-bit number, and a sample has at most 8");
        let whole = format!("--word-bits {needed}");
        let options = ["--bits N --low-bits", &whole];
        bail!(ask(cause, &options[..1 + usize::from(is_full)]));
    }
    (capture.word, capture.bits) = (word, width.filter(|&it| it < 8).unwrap_or(0) as u8);
    capture.reading.insert_str(0, &base);
    for (value, _) in words.flat_map(|it| value(it, radix)) {
        let bytes = (value & (u128::MAX >> (128 - limit))).to_be_bytes();
        capture.bytes.try_reserve(word)?;
        capture.bytes.extend(&bytes[16 - word..]);
    }
    Ok(())
}
