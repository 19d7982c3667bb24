//! Finds the samples in lists and serial logs.
//!
//! Lines whose labels differ only in their numbers, such as time stamps, are of one kind. The kind
//! with most of the digits holds the samples.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::lines::{Line, fields, words};
use super::numbers::{self, digits, float};
use super::{CHOOSE, Capture, Options};
use crate::ask::ask;
use crate::input::excerpt;

/// So many lines with numbers decide how the rest are read.
const SAMPLE: usize = 10_000;

pub(super) fn read(text: &str, options: &Options, capture: &mut Capture) -> Result<()> {
    let (column, prefix) = (options.column.as_deref(), options.prefix.as_deref());
    let place = column.and_then(|it| it.parse::<usize>().ok());
    let name = column.filter(|_| place.is_none());
    // A header such as `adc` or `a,b` passes for hex, but not above decimal numbers.
    let (top, rest) = text.trim_start().split_once('\n').unwrap_or_default();
    let is_decimal = rest.len() > 100 && !rest.contains(char::is_alphabetic);
    let header = Some(top).filter(|it| is_decimal && !it.contains(char::is_numeric));
    let split = |line| match name {
        _ if header == Some(line) || prefix.is_some_and(|it| !line.contains(it)) => Line::default(),
        Some(name) => Line::named(line, name),
        None => Line::split(line, prefix),
    };
    let lines = text.lines().map(split).filter(|it| !it.numbers.is_empty());
    let (mut sample, mut sizes) = (Vec::from_iter(lines.take(SAMPLE)), BTreeMap::new());
    for line in &sample {
        *sizes.entry(line.kind()).or_insert(0) += line.numbers.len();
    }
    let largest = sizes.into_iter().max_by_key(|(_, size)| *size);
    let (kind, _) = largest.context("no line ends in numbers; see --column and --format")?;
    sample.retain(|line| line.kind() == kind);
    let (example, width) = (sample[0], words(sample[sample.len() / 2].numbers).count());
    let taken = match place {
        Some(place) if (1..=width).contains(&place) => place - 1..place,
        Some(_) => bail!("its lines have {width} number(s)"),
        None => columns(text, &sample, width, options)?,
    };

    let (mut list, mut skipped, mut joints) = (String::new(), Vec::new(), Vec::new());
    let (mut last, mut damaged, mut rival, mut rivals_size) = (0, None, 0, 0);
    for (whole, number) in text.lines().zip(1..) {
        let line = split(whole);
        let numbers = || words(line.numbers).skip(taken.start).take(taken.len());
        if numbers().next().is_some() && line.kind() == kind {
            let is_ragged = taken.len() == 1 && words(line.numbers).count() != width;
            if let Some(line) = damaged.or(is_ragged.then_some(number)) {
                bail!("line {line} looks like samples but is damaged; mend or delete it");
            }
            joints.extend((last > 0 && skipped.last() > Some(&last)).then_some(number));
            list.extend(numbers().flat_map(|word| [word, " "]));
            last = number;
        } else if words(whole).next().is_some() {
            skipped.push(number);
            let is_unchosen = prefix.or(name).is_none();
            // A log is not mostly another kind of numbers, nor mostly text that only nearly is.
            if is_unchosen && (!line.numbers.is_empty() || whole.len() > example.numbers.len()) {
                let text_size = if last > 0 { whole.len() / 8 } else { 0 };
                (rival, rivals_size) = (number, rivals_size + text_size.max(line.numbers.len()));
            }
            let is_sibling = is_unchosen && last > 0 && line.kind().starts_with(&kind);
            damaged = damaged.or((is_sibling && example.is_damaged_as(whole)).then_some(number));
        }
        list.push('\n');
    }
    let cause = format!("lines like line {last} end in numbers, but many are like line {rival}");
    ensure!(3 * rivals_size <= list.len(), ask(cause, ["--prefix TEXT"]));
    if !kind.is_empty() {
        capture.reading = format!(" after labels like {:?}", excerpt(example.label.trim()));
    }
    if place.is_some() || taken.start > 0 {
        capture.reading += &format!(" from column {}", taken.start + 1);
    }
    capture.account(&skipped, &joints);
    numbers::read(&list, options, capture)
}

/// Which of the `width` numbers on each line are samples.
fn columns(text: &str, sample: &[Line], width: usize, options: &Options) -> Result<Range<usize>> {
    let (first, rows) = (sample[0], sample.len());
    let example = [excerpt(first.label), excerpt(first.numbers)].concat();
    for at in 0..fields(first.label).count().min(64) {
        let field = values(sample.iter().flat_map(|it| fields(it.label).nth(at)));
        let (_, falls) = moves(&field);
        let cause = format!("in lines like {example:?}, an earlier number is no time or index");
        let is_ordered = 10 * falls < rows.max(40) || options.one_series;
        ensure!(is_ordered, ask(cause, ["--column NAME", "--prefix TEXT"]));
    }
    let column = |at| values(sample.iter().flat_map(|line| words(line.numbers).nth(at)));
    let mut columns = Vec::from_iter((0..width.min(64)).map(column));

    // An index, an address or a time stamp climbs; a label such as `adc` passes for hex.
    let (rises, falls) = moves(&columns[0]);
    let climbs = rises >= (rows - 1).clamp(3, 8) && rises > 20 * falls;
    let head = words(first.numbers).next().unwrap_or("");
    let is_label = !head.contains(char::is_numeric) && rises + falls == 0 && rows >= 8;
    let start = usize::from(width > 1 && (climbs || is_label));
    if start == 1 && width == 2 {
        return Ok(1..2);
    }
    columns.drain(..start);

    // A stream is printed in long lines without a header, and is alike in every column.
    let lines = || sample.iter().map(|line| line.numbers);
    let is_hex = lines().any(|it| it.contains(char::is_alphabetic));
    let is_bits = |it: &str| it.len() >= 4 && it.trim_matches(['0', '1']).is_empty();
    let is_short = columns.len() < if is_hex { 4 } else { 8 };
    let is_short = is_short && !words(sample[rows / 2].numbers).all(is_bits);
    let mut above = text.lines().take_while(|it| !it.contains(first.numbers));
    let has_header = above.any(|it| it.split([',', ';', '\t']).count() == width);
    let (whole, mut changes) = (range(&columns.concat()), columns.iter().map(|it| moves(it)));
    let is_busy = whole > 16.0 && changes.any(|(up, down)| 2 * (up + down) >= rows.max(32));
    let is_unlike = is_busy && columns.iter().any(|it| 4.0 * range(it) < whole);
    let regular = lines().filter(|it| words(it).count() == width).count();
    let is_table = width > 1 && 4 * regular >= 3 * rows.max(2);
    if is_table && (has_header || is_unlike || is_short) && !options.one_series {
        let cause = format!("lines like {example:?} have {width} columns; {CHOOSE}");
        bail!(ask(cause, ["--column N"]));
    }
    Ok(start..usize::MAX)
}

/// Read as hex, decimal numbers keep their order too.
fn values<'a>(words: impl Iterator<Item = &'a str>) -> Vec<f64> {
    let hex = |word| Some(u64::from_str_radix(digits(word)?, 16).ok()? as f64);
    words.filter_map(|it| float(it).or(hex(it))).collect()
}

/// How often the values rise, and how often they fall.
fn moves(values: &[f64]) -> (usize, usize) {
    let rises = values.windows(2).filter(|it| it[1] > it[0]).count();
    (rises, values.windows(2).filter(|it| it[1] < it[0]).count())
}

fn range(values: &[f64]) -> f64 {
    let bound = |pick: fn(f64, f64) -> f64| values.iter().copied().reduce(pick).unwrap_or(0.0);
    bound(f64::max) - bound(f64::min)
}
