//! Finds the samples in lists and serial logs.
//!
//! A line is a label, perhaps empty, and then numbers. Labels that differ only in their numbers,
//! such as time stamps, are of one kind, and the kind with most of the digits holds the samples.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::numbers::{self, Number};
use super::{Options, Parsed, Tally};

/// Makes line ends and spaces plain, drops colour codes, and spaces out `a1:b2:c3` and `A1-B2-C3`.
pub(super) fn tidy(mut text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
    if text.contains('\u{a0}') {
        text = text.replace('\u{a0}', " ").into();
    }
    if text.contains("\x1b[") {
        let mut parts = text.split("\x1b[");
        let first = parts.next();
        let rest = parts.map(|part| {
            let part = part.trim_start_matches(|c| matches!(c, '0'..='?'));
            let command = |c: char| c.is_ascii_alphabetic();
            part.strip_prefix(command).unwrap_or(part)
        });
        text = first.into_iter().chain(rest).collect::<String>().into();
    }
    // Seven pairs are more than a time or a MAC address has.
    if (text.lines().take(500)).any(|line| joined_pairs(line).1.len() >= 20) {
        let spaced = text.lines().map(joined_pairs);
        let spaced =
            spaced.map(|(start, end)| [start, &end.replace([':', '-'], " "), "\n"].concat());
        text = spaced.collect::<String>().into();
    }
    text
}

/// Splits off a line's last word if it is pairs of hex digits joined by colons or hyphens.
fn joined_pairs(line: &str) -> (&str, &str) {
    let line = line.trim_end();
    let start = line.trim_end_matches(|c: char| !c.is_whitespace());
    let end = &line[start.len()..];
    let pair = |pair: &str| pair.len() == 2 && Number::parse(pair).is_some();
    match end.split_terminator([':', '-']).all(pair) {
        true => (start, end),
        false => (line, ""),
    }
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || matches!(c, ',' | ';' | '"' | '\'' | '\0' | '\x1a' | '\u{feff}')
}

fn ends_label(c: char) -> bool {
    matches!(c, ':' | '=' | '>' | '|' | ']' | ')' | '[' | '(' | '{')
}

fn tokens(numbers: &str) -> impl Iterator<Item = &str> + Clone {
    numbers.split(is_separator).filter(|word| !word.is_empty())
}

/// A line's label and its numbers, without a comment or a dump's text column.
fn split(mut line: &str) -> (&str, &str) {
    if line.bytes().any(|c| matches!(c, b'|' | b'/' | b'#')) {
        if let Some((before, _)) = line.split_once(" |")
            && (line.ends_with('|') || tokens(split_label(before).1).count() >= 8)
        {
            line = before;
        }
        if line.trim_start().starts_with("/*") {
            line = line.split_once("*/").map_or("", |parts| parts.1);
        }
        for comment in ["//", "/*", "# "] {
            line = line.split_once(comment).map_or(line, |parts| parts.0);
        }
    }
    split_label(line)
}

fn split_label(line: &str) -> (&str, &str) {
    let line = line.trim_end_matches(|c| is_separator(c) || matches!(c, '}' | ']'));
    let mut label = line;
    loop {
        let before = label.trim_end_matches(|c| !is_separator(c) && !ends_label(c));
        let seconds = matches!(
            before.as_bytes(),
            [.., b':', b'0'..=b'9', b'0'..=b'9', b':']
        );
        if seconds || Number::parse(&label[before.len()..]).is_none() {
            return (label, &line[label.len()..]);
        }
        label = before.trim_end_matches(is_separator);
    }
}

/// A label without its numbers and spaces. The start of an array is no label at all.
fn kind(label: &str) -> String {
    if label.is_empty() || label.ends_with(['{', '[']) {
        return String::new();
    }
    let mut kind = String::new();
    for piece in label.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
        let varies =
            word.starts_with(|c: char| c.is_ascii_digit()) || Number::parse(word).is_some();
        kind += if varies { "#" } else { word };
        kind += piece[word.len()..].trim();
    }
    kind
}

/// The kind of line that holds the samples.
fn main_kind(text: &str) -> Result<String> {
    let mut kinds = BTreeMap::<String, (usize, usize)>::new();
    for ((label, numbers), line) in text.lines().map(split).zip(1..) {
        if !numbers.is_empty() {
            kinds.entry(kind(label)).or_insert((0, line)).0 += numbers.len();
        }
    }
    let mut kinds: Vec<_> = kinds.into_iter().collect();
    kinds.sort_by_key(|(_, (size, line))| (std::cmp::Reverse(*size), *line));
    let total: usize = kinds.iter().map(|(_, (size, _))| size).sum();
    match &kinds[..] {
        [] => bail!(
            "it is text, but no line ends in bits, hex or whole numbers; pass --column NAME for \
             a table, or --format binary if each byte is a sample"
        ),
        [(_, (size, one)), (_, (_, other)), ..] if size * 4 < total * 3 => bail!(
            "lines {one} and {other} both end in numbers, under different labels; choose with \
             --prefix TEXT, or pass --format binary if each byte is a sample"
        ),
        [(kind, _), ..] => Ok(kind.clone()),
    }
}

const DELIMITERS: [char; 3] = [',', ';', '\t'];

/// One column of a table, with every line where it was.
fn named_column(text: &str, name: &str) -> Result<String> {
    let header = text
        .lines()
        .take(100)
        .enumerate()
        .find_map(|(above, line)| {
            let delimiter = DELIMITERS
                .into_iter()
                .find(|&c| line.contains(c))
                .unwrap_or(',');
            let mut names = line.split(delimiter);
            let index = names.position(|other| other.trim_matches(is_separator) == name)?;
            Some((above + 1, delimiter as u8, index))
        });
    let (above, delimiter, index) =
        header.with_context(|| format!("no column is named {name:?}"))?;
    let start: usize = text.split_inclusive('\n').take(above).map(str::len).sum();
    let mut reader = csv::ReaderBuilder::new();
    reader
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter);
    let (mut column, mut line) = ("\n".repeat(above), 1);
    for record in reader.from_reader(&text.as_bytes()[start..]).records() {
        let record = record?;
        while record.position().is_some_and(|at| line < at.line()) {
            column.push('\n');
            line += 1;
        }
        column += record.get(index).unwrap_or("");
    }
    Ok(column)
}

pub(super) fn parse(text: &str, options: &Options) -> Result<Parsed> {
    match options.column.as_deref().map(|name| (name, name.parse())) {
        None => parse_lines(text, None, options),
        Some((_, Ok(number))) => parse_lines(text, Some(number), options),
        Some((name, Err(_))) => {
            let mut parsed = parse_lines(&named_column(text, name)?, None, options)?;
            parsed.form += &format!(" in column {name:?}");
            Ok(parsed)
        }
    }
}

fn parse_lines(text: &str, column: Option<usize>, options: &Options) -> Result<Parsed> {
    let wanted = match &options.prefix {
        Some(prefix) => prefix.clone(),
        None => main_kind(text)?,
    };
    // Deciding once keeps the later passes cheap.
    let mut chosen = Vec::new();
    let (mut skipped, mut columns) = (Tally::default(), Columns::default());
    let (mut gaps, mut interruption) = (Tally::default(), None);
    let (mut example, mut header, mut damaged) = (None, "", None);
    for (line, number) in text.lines().zip(1..) {
        let (label, numbers) = split(line);
        let holds_samples = !numbers.is_empty()
            && match options.prefix {
                Some(_) => line.contains(&wanted),
                None => kind(label) == wanted,
            };
        chosen.push(holds_samples);
        if holds_samples {
            if let Some(line) = damaged {
                bail!("line {line} looks like samples but is damaged; mend or delete it");
            }
            example = Some(label);
            if let Some(line) = interruption.take() {
                gaps.add(line);
            }
            columns.observe(numbers);
        } else if tokens(line).next().is_some() {
            skipped.add(number);
            interruption = interruption.or(example.map(|_| number));
            match example {
                None => header = line,
                Some(label) if options.prefix.is_none() && is_damaged(line, label) => {
                    damaged = damaged.or(Some(number));
                }
                Some(_) => {}
            }
        }
    }
    let example = example.with_context(|| format!("no line with {wanted:?} ends in numbers"))?;
    let (skip, take) = columns.choose(header, column)?;
    let lines = text.lines().zip(1..).zip(&chosen).filter(|line| *line.1);
    let numbers = lines.flat_map(|((line, number), _)| {
        let tokens = tokens(split(line).1).skip(skip).take(take);
        tokens
            .filter_map(Number::parse)
            .zip(std::iter::repeat(number))
    });
    let mut parsed = numbers::parse(numbers, options)?;
    if !kind(example).is_empty() {
        let example: String = example.trim().chars().take(60).collect();
        parsed.form += &format!(" after labels like {example:?}");
    }
    if take == 1 {
        parsed.form += &format!(" in column {}", skip + 1);
    } else if skip == 1 {
        parsed.form += " after an index column";
    }
    parsed.skipped(skipped);
    if gaps.count > 0 {
        parsed.warnings.push(format!(
            "other text interrupts the samples {} time(s), first at line {}; \
             the parts were joined as if consecutive",
            gaps.count, gaps.first
        ));
    }
    Ok(parsed)
}

/// Whether a line is nearly all digits where its neighbour, with this label, has its samples.
fn is_damaged(line: &str, label: &str) -> bool {
    let (own_label, numbers) = split(line);
    let rest = own_label.get(label.len()..).unwrap_or("");
    let visible = || {
        rest.chars()
            .chain(numbers.chars())
            .filter(|&c| !is_separator(c))
    };
    let digits = visible()
        .filter(|&c| c.is_ascii_hexdigit() || c == 'x')
        .count();
    !rest.is_empty() && digits >= 12 && digits * 8 >= visible().count() * 7
}

/// Watches for lines whose numbers are not all samples.
#[derive(Default)]
struct Columns<'a> {
    lines: usize,
    fewest: usize,
    most: usize,
    /// The lines that have the most numbers.
    full: usize,
    previous: [&'a str; 2],
    /// How the first number moves from line to line, and how often the second does.
    rises: usize,
    falls: usize,
    second_changes: usize,
}

impl<'a> Columns<'a> {
    fn observe(&mut self, numbers: &'a str) {
        let count = tokens(numbers).count();
        let mut tokens = tokens(numbers);
        let now = [(); 2].map(|()| tokens.next().unwrap_or(""));
        if self.lines == 0 {
            (self.fewest, self.previous) = (count, now);
        }
        self.full = if count > self.most {
            1
        } else {
            self.full + usize::from(count == self.most)
        };
        (self.fewest, self.most) = (self.fewest.min(count), self.most.max(count));
        let [first, before] = [now[0], self.previous[0]].map(|digits| (digits.len(), digits));
        self.rises += usize::from(first > before);
        self.falls += usize::from(first < before);
        self.second_changes += usize::from(now[1] != self.previous[1]);
        (self.lines, self.previous) = (self.lines + 1, now);
    }

    /// How many numbers of each line to skip, and how many to take.
    fn choose(&self, header: &str, column: Option<usize>) -> Result<(usize, usize)> {
        let Self { fewest, most, .. } = *self;
        if let Some(column) = column {
            let exists = (1..=fewest).contains(&column);
            ensure!(
                exists,
                "--column must be a name or a number from 1 to {fewest}"
            );
            return Ok((column - 1, 1));
        }
        // An index, an address or a time stamp climbs; a label such as `adc` passes for hex.
        let climbs = self.rises >= 8 && self.rises > 20 * self.falls;
        let is_word = self.previous[0].bytes().all(|c| c.is_ascii_alphabetic());
        let fixed = is_word && self.rises + self.falls == 0 && self.second_changes >= 8;
        let regular = most >= 2 && self.full * 4 >= self.lines * 3;
        let skip = usize::from((fewest >= 2 || regular) && (climbs || fixed));
        let names = header.split(DELIMITERS).filter(|name| !name.is_empty());
        let is_table = regular && (names.count() == most || (climbs && most <= 4));
        ensure!(
            !is_table || most - skip == 1,
            "each line has {most} columns; say which holds the samples with --column"
        );
        Ok((skip, usize::MAX))
    }
}
