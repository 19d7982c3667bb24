//! Finds the samples in lists and serial logs.
//!
//! Lines whose labels differ only in their numbers, such as time stamps, are of one kind. The kind
//! with most of the digits holds the samples.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::lines::{Line, fields, words};
use super::numbers::{self, digits, float};
use super::{Capture, Options};
use crate::ask::ask;
use crate::input::excerpt;

/// So many lines with numbers decide how the rest are read.
const SAMPLE: usize = 10_000;

pub(super) fn read(text: &str, options: &Options, capture: &mut Capture) -> Result<()> {
    refuse_encodings(text)?;
    let column = options.column.as_deref();
    let place = column.and_then(|it| it.parse::<usize>().ok());
    let name = column.filter(|_| place.is_none());
    // A header such as `adc` or `a,b` passes for hex, but not above decimal numbers.
    let (top, rest) = text.trim_start().split_once('\n').unwrap_or_default();
    let is_named =
        !top.contains(char::is_numeric) && rest.len() > 100 && !rest.contains(char::is_alphabetic);
    let split = |line| match (&options.prefix, name) {
        _ if is_named && line == top => Line::default(),
        (Some(prefix), _) if !str::contains(line, prefix) => Line::default(),
        (_, Some(name)) => Line::named(line, name),
        (Some(label), None) => Line {
            label,
            ..Line::split(line)
        },
        (None, None) => Line::split(line),
    };
    let lines = text.lines().map(split).filter(|it| !it.numbers.is_empty());
    let mut sample = Vec::from_iter(lines.take(SAMPLE));
    let kind = main_kind(&sample)?;
    sample.retain(|line| line.kind() == kind);
    let (example, is_chosen) = (sample[0], options.prefix.is_some() || name.is_some());
    let width = words(sample[sample.len() / 2].numbers).count();
    let taken = match place {
        Some(place) if (1..=width).contains(&place) => place - 1..place,
        Some(_) => bail!("its lines have {width} number(s)"),
        None => columns(text, &sample, width, options)?,
    };

    let (mut list, mut skipped, mut joints) = (String::new(), Vec::new(), Vec::new());
    let (mut previous, mut damaged, mut rival, mut rivals_size) = (None, None, None, 0);
    for (whole, number) in text.lines().zip(1..) {
        let line = split(whole);
        let numbers = words(line.numbers).skip(taken.start).take(taken.len());
        let mut numbers = numbers.peekable();
        if numbers.peek().is_some() && line.kind() == kind {
            if taken.len() == 1 && words(line.numbers).count() != width {
                damaged.get_or_insert(number);
            }
            if let Some(line) = damaged {
                bail!("line {line} looks like samples but is damaged; mend or delete it");
            }
            if previous
                .replace(number)
                .is_some_and(|it| skipped.last() > Some(&it))
            {
                joints.push(number);
            }
            list.extend(numbers.flat_map(|word| [word, " "]));
        } else if words(whole).next().is_some() {
            skipped.push(number);
            // A log is not mostly another kind of numbers, nor mostly text that only nearly is.
            if !is_chosen && (!line.numbers.is_empty() || whole.len() > example.numbers.len()) {
                rival = Some(number);
                rivals_size += line
                    .numbers
                    .len()
                    .max(usize::from(previous.is_some()) * whole.len() / 8);
            }
            let is_sibling = previous.is_some() && !is_chosen && line.kind().starts_with(&kind);
            if is_sibling && example.is_damaged_as(whole) {
                damaged.get_or_insert(number);
            }
        }
        list.push('\n');
    }
    if let Some((line, rival)) = previous.zip(rival).filter(|_| 3 * rivals_size > list.len()) {
        let cause =
            format!("lines like line {line} end in numbers, but many are like line {rival}");
        bail!(ask(cause, ["--prefix TEXT"]));
    }
    if !kind.is_empty() {
        capture.reading = format!(" after labels like {:?}", excerpt(example.label.trim()));
    }
    if place.is_some() || taken.start > 0 {
        capture.reading += &format!(" from column {}", taken.start + 1);
    }
    capture.account(&skipped, &joints);
    numbers::read(&list, options, capture)
}

/// These hold bytes too, and parts of them pass for hex.
fn refuse_encodings(text: &str) -> Result<()> {
    let ends = text.lines().filter_map(|line| line.split(' ').next_back());
    let ends = Vec::from_iter(ends.take(100));
    let most = |test: fn(&str) -> bool| 2 * ends.iter().filter(|it| test(it)).count() > ends.len();
    if most(|it| it.len() > 10 && it.strip_prefix([':', 'S']).and_then(digits).is_some()) {
        bail!("it is Intel HEX or S-records; convert it with objcopy -O binary");
    }
    let is_base64 = |word: &str| {
        let word = word.trim_end_matches('=');
        let is_coded = word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+/".contains(c));
        is_coded && word.len() >= 20 && digits(word).is_none()
    };
    ensure!(!most(is_base64), "it is base64; decode it with base64 -d");
    Ok(())
}

fn main_kind(sample: &[Line]) -> Result<String> {
    let mut sizes = BTreeMap::<_, usize>::new();
    for line in sample {
        *sizes.entry(line.kind()).or_default() += line.numbers.len();
    }
    let largest = sizes.into_iter().max_by_key(|(_, size)| *size);
    let (kind, _) =
        largest.context("it is text, but no line ends in numbers; see --column and --format")?;
    Ok(kind)
}

/// Which of the `width` numbers on each line are samples.
fn columns(text: &str, sample: &[Line], width: usize, options: &Options) -> Result<Range<usize>> {
    let example = [excerpt(sample[0].label), excerpt(sample[0].numbers)].concat();
    for at in 0..fields(sample[0].label).count().min(64) {
        let spread = Spread::of(sample.iter().map(|line| fields(line.label).nth(at)));
        let cause = format!("in lines like {example:?}, an earlier number is no time or index");
        let is_ordered = 10 * spread.falls < sample.len().max(40) || options.one_series;
        ensure!(is_ordered, ask(cause, ["--column NAME", "--prefix TEXT"]));
    }
    let column = |at| Spread::of(sample.iter().map(|line| words(line.numbers).nth(at)));
    let spreads = Vec::from_iter((0..width.min(64)).map(column));

    // An index, an address or a time stamp climbs; a label such as `adc` passes for hex.
    let Spread { rises, falls, .. } = spreads[0];
    let climbs = rises >= (sample.len() - 1).clamp(3, 8) && rises > 20 * falls;
    let is_word = words(sample[0].numbers)
        .take(1)
        .all(|it| !it.contains(char::is_numeric));
    let is_label = is_word && rises + falls == 0 && sample.len() >= 8;
    let start = usize::from(width > 1 && (climbs || is_label));
    if start == 1 && width == 2 {
        return Ok(1..2);
    }

    // A stream is printed in long lines without a header, and is alike in every column.
    let middle = sample[sample.len() / 2].numbers;
    let is_hex = sample
        .iter()
        .any(|it| it.numbers.contains(char::is_alphabetic));
    let is_short = width - start < if is_hex { 4 } else { 8 };
    let is_bit_groups =
        words(middle).all(|it| it.len() >= 4 && it.trim_matches(['0', '1']).is_empty());
    let is_header = |it: &str| it.split([',', ';', '\t']).count() == width;
    let has_header = text
        .lines()
        .take_while(|it| !it.contains(sample[0].numbers))
        .any(is_header);
    let all = Spread::of(
        sample
            .iter()
            .flat_map(|it| words(it.numbers).skip(start).map(Some)),
    );
    let is_narrow = |it: &Spread| 4.0 * it.size() < all.size() && all.size() > 16.0;
    let is_busy = |it: &Spread| 2 * (it.rises + it.falls) >= sample.len().max(32);
    let is_unlike = spreads[start..].iter().any(is_busy) && spreads[start..].iter().any(is_narrow);
    let regular = sample
        .iter()
        .filter(|it| words(it.numbers).count() == width);
    let is_table = width > 1 && 4 * regular.count() >= 3 * sample.len().max(2);
    if is_table && (has_header || is_unlike || (is_short && !is_bit_groups)) && !options.one_series
    {
        let cause = format!(
            "lines like {example:?} have {width} columns; {}",
            super::CHOOSE
        );
        bail!(ask(cause, ["--column N"]));
    }
    Ok(start..usize::MAX)
}

/// How a column's numbers range and move. Read as hex, decimal numbers keep their order too.
#[derive(Default)]
struct Spread {
    rises: usize,
    falls: usize,
    bounds: Option<(f64, f64)>,
}

impl Spread {
    fn of<'a>(words: impl Iterator<Item = Option<&'a str>>) -> Self {
        let hex = |word| Some(u64::from_str_radix(digits(word)?, 16).ok()? as f64);
        let (mut spread, mut last) = (Self::default(), None);
        for value in words.flatten().filter_map(|it| float(it).or(hex(it))) {
            let before = last.replace(value).unwrap_or(value);
            spread.rises += usize::from(value > before);
            spread.falls += usize::from(value < before);
            let (low, high) = spread.bounds.unwrap_or((value, value));
            spread.bounds = Some((low.min(value), high.max(value)));
        }
        spread
    }

    fn size(&self) -> f64 {
        self.bounds.map_or(0.0, |(low, high)| high - low)
    }
}
