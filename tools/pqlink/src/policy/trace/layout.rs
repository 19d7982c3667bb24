//! Where a file's table starts, and what its columns hold.

use std::fmt::{self, Display};

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use super::Options;
use super::cells::{Clock, Unit, is_missing, quantity};

/// The kinds of error, in the order of `Row::errors`.
const ERRORS: [&str; 4] = ["CRC errors", "length errors", "replays", "bad tags"];

pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// How many records, not counting blank ones, precede the first row of data.
    pub(super) preamble: usize,
    /// The column names; empty if the file has none.
    pub(super) header: StringRecord,
    pub(super) width: usize,
    pub(super) time: usize,
    /// The time of day, where `time` holds only the date.
    pub(super) time_of_day: Option<usize>,
    pub(super) columns: Vec<(usize, Role)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Bytes(Unit),
    /// An index into [`ERRORS`].
    Errors(usize),
}

pub(super) fn reader<R: std::io::Read>(delimiter: u8, head: &[u8], text: R) -> csv::Reader<R> {
    // Ending a record at its line feed, not at a return before it, keeps the line numbers right.
    let end = csv::Terminator::Any(if head.contains(&b'\n') { b'\n' } else { b'\r' });
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .terminator(end)
        .has_headers(false)
        .flexible(true)
        .from_reader(text)
}

/// A cell without padding, or the marks that make a spreadsheet keep it as text.
pub(super) fn cell(record: &StringRecord, index: usize) -> &str {
    let text = record.get(index).unwrap_or_default().trim();
    text.trim_start_matches(['\'', '=']).trim_matches('"')
}

/// The number of cells, without the empty ones at the end.
pub(super) fn width(record: &StringRecord) -> usize {
    (0..record.len())
        .rfind(|&index| !cell(record, index).is_empty())
        .map_or(0, |last| last + 1)
}

/// A spreadsheet's `#N/A` or `#DIV/0!` beside other values is a fault, not a comment.
pub(super) fn is_comment(record: &StringRecord) -> bool {
    let first = cell(record, 0);
    first.starts_with('#')
        && !(width(record) > 1 && (first.ends_with(['!', '?', '#']) || first == "#N/A"))
}

fn is_number(cell: &str) -> bool {
    quantity(cell).0 != [None; 2]
}

fn is_time(cell: &str) -> bool {
    Clock::default().read(cell) != [None; 2]
}

/// Whether a record holds values, rather than names or a title.
fn is_data(record: &StringRecord) -> bool {
    let cells = || (0..record.len()).map(|index| cell(record, index));
    // A time that we cannot read should be reported as that, with its line.
    let timelike =
        |cell: &&str| cell.contains(':') && cell.starts_with(|c: char| c.is_ascii_digit());
    let values = cells().filter(|cell| is_number(cell) || timelike(cell) || is_time(cell));
    !is_comment(record) && cells().any(is_number) && values.count() >= 2
}

/// A column's name in lower-case words: `ifHCInOctets` and `in_octets` both end in `in`, `octets`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut chars = name.chars().peekable();
    while let Some(c) = chars.next() {
        spaced.extend(c.to_lowercase());
        if c.is_lowercase() && chars.peek().is_some_and(|next| next.is_uppercase()) {
            spaced.push(' ');
        }
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .map(str::to_owned)
        .collect()
}

/// Whether a word of `name` starts with one of `stems`.
fn mentions(name: &str, stems: &[&str]) -> bool {
    words(name)
        .iter()
        .any(|word| stems.iter().any(|stem| word.starts_with(stem)))
}

fn names_time(name: &str) -> bool {
    mentions(name, &["time", "date", "unix", "epoch", "ts", "utc"]) || name == "t"
}

fn unit_in(name: &str) -> Option<Unit> {
    // A lone letter is a unit in `In (B)`, but not in `link_b`.
    let parse =
        |word: &str| Unit::parse(word).filter(|_| word.len() > 1 || name.ends_with([')', ']']));
    let whole = name
        .split(|c: char| !c.is_alphanumeric() && c != '/')
        .rev()
        .find_map(parse);
    let lower = name.to_lowercase();
    let plain = (lower.contains("bytes") || lower.contains("octets")).then_some(Unit::BYTE);
    let mut unit = whole
        .or_else(|| words(name).iter().rev().find_map(|word| parse(word)))
        .or(plain)?;
    let words = words(name);
    unit.per_second |= words
        .windows(2)
        .any(|pair| pair[0] == "per" && pair[1].starts_with('s'))
        || words
            .last()
            .is_some_and(|last| ["s", "sec", "second"].contains(&last.as_str()));
    Some(unit)
}

fn errors_in(name: &str) -> Option<usize> {
    let bad = mentions(name, &["err", "fail", "bad"]) || name.to_lowercase().contains("err");
    if mentions(name, &["crc", "fcs", "rxcrc"]) {
        Some(0)
    } else if bad && mentions(name, &["len", "rxlen"]) {
        Some(1)
    } else if mentions(name, &["replay", "duplicate"]) {
        Some(2)
    } else if bad && mentions(name, &["tag", "auth", "decrypt", "mac"]) {
        Some(3)
    } else {
        (mentions(name, &["err", "rxerr", "txerr", "ierr", "oerr"])).then_some(0)
    }
}

impl Layout {
    /// Works the layout out from the file's first lines.
    pub(super) fn of(head: &[u8], options: &Options) -> Result<Self> {
        let tables = [b',', b'|', b';', b'\t'].map(|delimiter| {
            let records = reader(delimiter, head, head)
                .into_records()
                .map_while(Result::ok)
                // An empty line is a record only in a file with Windows line ends.
                .filter(|row| width(row) > 0);
            (delimiter, records.take(200).collect::<Vec<_>>())
        });
        // Commas also stand inside numbers, so any other delimiter wins a tie.
        let best = tables
            .into_iter()
            .max_by_key(|table| table.1.iter().filter(|row| is_data(row)).count());
        let (delimiter, records) = best.context("no delimiter")?;
        let first = records.iter().position(is_data).context(
            "no row near the top holds a time and a number, with commas, semicolons or tabs between them",
        )?;
        let data: Vec<_> = records[first..].iter().filter(|row| is_data(row)).collect();

        // A row that starts with a time is data, even if its values are missing.
        let preamble = records[..first]
            .iter()
            .rposition(|row| !is_time(cell(row, 0)))
            .map_or(0, |last| last + 1);
        let titles = || {
            records[..preamble]
                .iter()
                .rev()
                .filter(|row| width(row) >= 2)
        };
        let named = titles().find(|row| width(row) >= width(data[0]) && row.iter().any(names_time));
        let header = named
            .or_else(|| titles().next())
            .cloned()
            .unwrap_or_default();
        let widest = || data.iter().map(|row| width(row)).max().unwrap_or(0);
        let width = if header.is_empty() {
            widest()
        } else {
            width(&header)
        };
        let mut layout = Self {
            delimiter,
            preamble,
            header,
            width,
            time: 0,
            time_of_day: None,
            columns: Vec::new(),
        };
        layout.find_time(data[0], options)?;
        layout.find_values(&data, options)?;
        Ok(layout)
    }

    /// A column's name as messages show it.
    pub(super) fn label(&self, index: usize) -> String {
        match self.name(index) {
            "" => format!("column {}", index + 1),
            name => format!("{name:.60?}"),
        }
    }

    fn name(&self, index: usize) -> &str {
        cell(&self.header, index).trim_start_matches(['#', ' '])
    }

    /// The column that an option names, or numbers from 1.
    fn named(&self, wanted: &str) -> Result<usize> {
        let by_name =
            (0..self.width).find(|&index| self.name(index).eq_ignore_ascii_case(wanted.trim()));
        let by_number = wanted
            .parse()
            .ok()
            .filter(|number| (1..=self.width).contains(number));
        by_name
            .or(by_number.map(|number| number - 1))
            .with_context(|| {
                format!(
                    "no column {wanted:?}; the file has {}",
                    self.list(0..self.width)
                )
            })
    }

    fn list(&self, indices: impl IntoIterator<Item = usize>) -> String {
        Vec::from_iter(indices.into_iter().take(30).map(|index| self.label(index))).join(", ")
    }

    fn find_time(&mut self, row: &StringRecord, options: &Options) -> Result<()> {
        let find = |test: &dyn Fn(usize, &str) -> bool| {
            (0..self.width).find(|&index| test(index, cell(row, index)))
        };
        self.time = match &options.time {
            Some(name) => self.named(name)?,
            None => find(&|index, cell| names_time(self.name(index)) && is_time(cell))
                .or_else(|| find(&|_, cell| is_time(cell) && !is_number(cell)))
                .or_else(|| find(&|index, _| names_time(self.name(index))))
                .or_else(|| find(&|_, cell| !cell.is_empty()))
                .unwrap_or(0),
        };
        let date = cell(row, self.time);
        if !date.contains(':') && !is_number(date) {
            self.time_of_day =
                find(&|_, cell| cell.contains(':') && is_time(&format!("{date} {cell}")));
        }
        Ok(())
    }

    fn find_values(&mut self, data: &[&StringRecord], options: &Options) -> Result<()> {
        let chosen = [
            &options.crc_errors,
            &options.length_errors,
            &options.replays,
            &options.bad_tags,
        ];
        for (kind, names) in chosen.into_iter().enumerate() {
            for name in names {
                self.add(self.named(name)?, Role::Errors(kind))?;
            }
        }
        for name in &options.bytes {
            self.add_bytes(self.named(name)?)?;
        }

        let is_numeric = |index: usize| {
            let cells = || data.iter().map(|row| cell(row, index));
            cells().any(is_number) || cells().all(is_missing) && !self.name(index).is_empty()
        };
        let mut free: Vec<_> = (0..self.width)
            .filter(|&index| !self.uses(index) && is_numeric(index))
            .collect();
        for index in free.clone() {
            if let Some(kind) = errors_in(self.name(index)) {
                free.retain(|&other| other != index);
                if chosen[kind].is_empty() {
                    self.add(index, Role::Errors(kind))?;
                }
            }
        }
        if options.bytes.is_empty() {
            self.guess_bytes(free)?
                .into_iter()
                .try_for_each(|index| self.add_bytes(index))?;
        }
        Ok(())
    }

    fn guess_bytes(&self, mut free: Vec<usize>) -> Result<Vec<usize>> {
        const OTHER: [&str; 9] = [
            "packet", "pkt", "frame", "drop", "discard", "index", "unnamed", "cpu", "percent",
        ];
        const TRAFFIC: [&str; 13] = [
            "in", "out", "rx", "tx", "inbound", "outbound", "sent", "received", "ingress",
            "egress", "upload", "download", "value",
        ];
        let is_row_number =
            |index| !self.header.is_empty() && ["", "id", "row"].contains(&self.name(index));
        free.retain(|&index| !mentions(self.name(index), &OTHER) && !is_row_number(index));
        let those = |test: &dyn Fn(&str) -> bool| {
            Some(Vec::from_iter(
                free.iter().copied().filter(|&index| test(self.name(index))),
            ))
            .filter(|found| !found.is_empty())
        };
        let found = those(&|name| unit_in(name).is_some())
            .or_else(|| {
                those(&|name| {
                    words(name)
                        .iter()
                        .any(|word| TRAFFIC.contains(&word.as_str()))
                })
            })
            .or_else(|| (free.len() == 1).then(|| free.clone()));
        let Some(mut found) = found else {
            bail!(
                "cannot tell which columns hold bytes; choose with --bytes from {}",
                self.list(0..self.width)
            );
        };
        // A total beside its parts would count every byte twice.
        let is_total = |index: &usize| mentions(self.name(*index), &["total"]);
        if found.iter().filter(|index| is_total(index)).count() == 1 {
            found.retain(is_total);
        }
        let repeated = found.iter().find(|&&a| {
            found
                .iter()
                .any(|&b| a != b && self.name(a) == self.name(b))
        });
        if let Some(&index) = repeated {
            bail!(
                "two columns are named {}; choose by number with --bytes",
                self.label(index)
            );
        }
        Ok(found)
    }

    fn uses(&self, index: usize) -> bool {
        index == self.time
            || Some(index) == self.time_of_day
            || self.columns.iter().any(|column| column.0 == index)
    }

    fn add_bytes(&mut self, index: usize) -> Result<()> {
        self.add(
            index,
            Role::Bytes(unit_in(self.name(index)).unwrap_or(Unit::BYTE)),
        )
    }

    fn add(&mut self, index: usize, role: Role) -> Result<()> {
        ensure!(
            !self.uses(index),
            "{} cannot have two roles",
            self.label(index)
        );
        self.columns.push((index, role));
        Ok(())
    }
}

/// Says how each column is read, so that a wrong guess is seen.
impl Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "reading {} as the time",
            self.list([self.time].into_iter().chain(self.time_of_day))
        )?;
        for &(index, role) in &self.columns {
            write!(f, ", {} as ", self.label(index))?;
            match role {
                Role::Errors(kind) => f.write_str(ERRORS[kind])?,
                Role::Bytes(Unit { bytes, per_second }) => {
                    if bytes != 1.0 {
                        write!(f, "units of {bytes} ")?;
                    }
                    f.write_str(if per_second {
                        "bytes a second"
                    } else {
                        "bytes"
                    })?;
                }
            }
        }
        let ignored = self.list((0..self.width).filter(|&index| !self.uses(index)));
        if ignored.is_empty() {
            Ok(())
        } else {
            write!(f, "; ignoring {ignored}")
        }
    }
}
