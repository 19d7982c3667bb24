//! Traffic series in CSV, as monitoring tools and spreadsheets export them.
//!
//! The text is read once, in constant memory, and every fault is found before anything is printed.

mod cells;
mod layout;
mod spool;
mod survey;

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use cells::{Clock, is_missing, quantity};
use layout::{Layout, Role, cell};
use spool::{Entry, Spool};
use survey::{Choice, HOUR, Steps};

/// The layout is judged from this many bytes, and no row may be longer.
const MAX_ROW: u64 = 1 << 18;

/// No cell counts more than this: an exabyte.
const MAX_VALUE: f64 = 1e18;

/// How to read the file. Columns are given by name, or by number from 1.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reading the file")]
pub(crate) struct Options {
    /// The column of times [default: found by name or content]
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// The columns of bytes, which are added up [default: found by name]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    bytes: Vec<String>,
    /// The columns of frames with a bad checksum [default: found by name]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    crc_errors: Vec<String>,
    /// The columns of frames of an illegal length [default: found by name]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    length_errors: Vec<String>,
    /// The columns of replayed records [default: found by name]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    replays: Vec<String>,
    /// The columns of records that failed authentication [default: found by name]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    bad_tags: Vec<String>,
    /// The columns hold running totals, not each row's own count
    #[arg(long)]
    cumulative: bool,
    /// How to read a date such as 01/02/2024 [default: as the file shows]
    #[arg(long, value_name = "ORDER")]
    dates: Option<DateOrder>,
    /// How to read a number such as 1,234 [default: as the file shows]
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DateOrder {
    MonthFirst,
    DayFirst,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DecimalMark {
    Point,
    Comma,
}

/// What was counted in the step that ends at `time`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Row {
    /// Milliseconds since 1970. It never decreases.
    pub(crate) time: u64,
    pub(crate) bytes: u64,
    /// CRC errors, length errors, replays and bad tags.
    pub(crate) errors: [u64; 4],
}

/// A file that has been read and found sound.
pub(crate) struct Trace {
    spool: Spool,
    date_order: usize,
    decimal_mark: usize,
    newest_first: bool,
    cumulative: bool,
    /// The rows of data, with those whose values are missing.
    pub(crate) row_count: u64,
    /// The usual time between rows, in milliseconds; at least 1.
    pub(crate) step: u64,
    /// How the file was understood, and what in it looks wrong.
    pub(crate) notes: Vec<String>,
}

impl Trace {
    /// Reads UTF-8 text.
    pub(crate) fn read(mut text: impl Read, options: &Options) -> Result<Self> {
        let mut head = Vec::new();
        text.by_ref().take(MAX_ROW).read_to_end(&mut head)?;
        ensure!(
            !head.starts_with(b"PK\x03\x04"),
            "this is a workbook or an archive; save it as CSV"
        );
        ensure!(!head.trim_ascii().is_empty(), "the file is empty");
        let layout = Layout::of(&head, options)?;

        let mut parser = Parser::new(&layout, options)?;
        let mut reader =
            layout::reader(layout.delimiter, &head, head.as_slice().chain(text).take(0));
        let (mut record, mut preamble) = (StringRecord::new(), layout.preamble);
        for number in 1.. {
            reader.get_mut().set_limit(MAX_ROW);
            let line = reader.position().line();
            let more = reader.read_record(&mut record);
            ensure!(
                reader.get_ref().limit() > 0,
                "line {line}: a row is longer than the limit of 256 KiB; is a quote left open?"
            );
            if !more? {
                break;
            }
            if preamble > 0 {
                preamble -= usize::from(layout::width(&record) > 0);
            } else {
                // The reader passes over empty lines, and counts none that ends in a return alone.
                let line = line.max(reader.position().line() - 1).max(number);
                parser.take(&record, line)?;
            }
        }
        parser.finish()
    }

    /// The rows that have values, oldest first.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Result<Row>> {
        let (mut time, mut totals) = (0, None::<[f64; 6]>);
        self.spool.read(self.newest_first).map(move |entry| {
            let entry = entry.context("cannot read the temporary file")?;
            time = entry.times[self.date_order].max(time);
            let mut values = entry.values[self.decimal_mark];
            if self.cumulative {
                let before = totals.replace(values).unwrap_or(values);
                for (value, before) in values.iter_mut().zip(before) {
                    // A total that fell was reset, and has counted from zero since.
                    *value -= if *value >= before { before } else { 0.0 };
                }
            }
            let [bytes, rate, errors @ ..] = values;
            let bytes = (bytes + rate * self.step as f64 / 1000.0).round() as u64;
            Ok(Row {
                time,
                bytes,
                errors: errors.map(|count| count.round() as u64),
            })
        })
    }
}

struct Parser<'a> {
    layout: &'a Layout,
    options: &'a Options,
    spool: spool::Writer,
    clock: Clock,
    dates: Choice,
    decimals: Choice,
    steps: [Steps; 2],
    rows: u64,
    rows_with_gaps: u64,
    /// The last row's bytes, and how often they have fallen and risen.
    bytes: f64,
    changes: [u64; 2],
    /// The first time, if it is a number.
    first_number: Option<f64>,
    /// A row with no time. At the end it is a footer; before more data it is a fault.
    footer: Option<String>,
}

impl<'a> Parser<'a> {
    fn new(layout: &'a Layout, options: &'a Options) -> Result<Self> {
        Ok(Self {
            layout,
            options,
            spool: spool::Writer::new().context("cannot create a temporary file")?,
            clock: Clock::default(),
            dates: Choice::default(),
            decimals: Choice::default(),
            steps: Default::default(),
            rows: 0,
            rows_with_gaps: 0,
            bytes: 0.0,
            changes: [0; 2],
            first_number: None,
            footer: None,
        })
    }

    fn take(&mut self, record: &StringRecord, line: u64) -> Result<()> {
        let layout = self.layout;
        let width = layout::width(record);
        let mut time = cell(record, layout.time);
        let is_header = !time.is_empty() && time == cell(&layout.header, layout.time);
        if width == 0 || is_header || layout::is_comment(record) {
            return Ok(());
        }
        let joined = layout
            .time_of_day
            .map(|index| format!("{time} {}", cell(record, index)));
        time = joined.as_deref().unwrap_or(time);
        let place = || format!("line {line}: {time:.40?}");
        let times = self.clock.read(time);
        if times == [None; 2] {
            let fault = format!(
                "{} in {} is not a time; write Unix seconds in full, or a date such as \
                 2024-03-01 17:36:00 with an optional offset such as +01:00",
                place(),
                layout.label(layout.time),
            );
            ensure!(
                self.rows > 0 && !(time.starts_with(|c: char| c.is_ascii_digit()) && width > 1),
                fault
            );
            self.footer.get_or_insert(fault);
            return Ok(());
        }
        if let Some(fault) = self.footer.take() {
            bail!(fault);
        }
        ensure!(
            width <= layout.width,
            "line {line} has {width} cells, but the table has {} columns",
            layout.width
        );
        self.dates.note(&times, place);
        if self.rows == 0 {
            self.first_number = quantity(time).0.into_iter().flatten().next();
        }
        self.rows += 1;

        let mut entry = Entry {
            times: times.map(Option::unwrap_or_default),
            ..Entry::default()
        };
        for (steps, time) in self.steps.iter_mut().zip(entry.times) {
            steps.note(time, line);
        }
        let missing = self.values(record, line, &mut entry)?;
        self.rows_with_gaps += u64::from(missing > 0);
        // A running total that lacks one of its parts would look like a reset.
        if missing == layout.columns.len() || missing > 0 && self.options.cumulative {
            return Ok(());
        }
        let bytes = entry.values[0][0].max(entry.values[1][0]);
        if bytes != self.bytes {
            self.changes[usize::from(bytes > self.bytes)] += 1;
        }
        self.bytes = bytes;
        self.spool
            .push(&entry)
            .context("cannot write the temporary file")
    }

    /// Adds the row's numbers to `entry`, and returns how many are missing.
    fn values(&mut self, record: &StringRecord, line: u64, entry: &mut Entry) -> Result<usize> {
        let mut missing = 0;
        for &(index, role) in &self.layout.columns {
            let text = cell(record, index);
            if is_missing(text) {
                missing += 1;
                continue;
            }
            let place = || format!("line {line}: {text:.40?} in {}", self.layout.label(index));
            let (readings, unit) = quantity(text);
            ensure!(
                readings != [None; 2],
                "{} is not a count, a number from 0 up",
                place()
            );
            self.decimals.note(&readings, place);
            let (slot, scale) = match role {
                Role::Bytes(usual) => {
                    let unit = unit.unwrap_or(usual);
                    (usize::from(unit.per_second || usual.per_second), unit.bytes)
                }
                Role::Errors(kind) => (2 + kind, 1.0),
            };
            ensure!(
                slot != 1 || !self.options.cumulative,
                "{} is a rate, not a running total",
                place()
            );
            let least = readings.into_iter().flatten().fold(f64::MAX, f64::min);
            ensure!(
                least * scale <= MAX_VALUE,
                "{} is above the limit of {MAX_VALUE:e}",
                place()
            );
            for (values, reading) in entry.values.iter_mut().zip(readings) {
                values[slot] += reading.unwrap_or_default() * scale;
            }
        }
        Ok(missing)
    }

    fn finish(self) -> Result<Trace> {
        // Read the wrong way round, every midnight is a jump of a month.
        let likely = (0..2).find(|&order| {
            self.steps[order].longest() < 24 * HOUR
                && self.steps[1 - order].longest() > 27 * 24 * HOUR
        });
        let chose = self.options.dates.map(|order| order as usize);
        let date_order = self.dates.settle(
            chose,
            likely,
            "give --dates day-first or --dates month-first",
        )?;
        // Where the comma is the decimal mark, it is not also the delimiter.
        let likely = (self.layout.delimiter == b',').then_some(0);
        let chose = self.options.decimal.map(|mark| mark as usize);
        let decimal_mark =
            self.decimals
                .settle(chose, likely, "give --decimal point or --decimal comma")?;

        let steps = &self.steps[date_order];
        let step = steps
            .median()
            .context("it takes two rows with different times to make a series")?;
        ensure!(
            step <= 31 * 24 * HOUR,
            "the rows are further apart than the limit of 31 days"
        );
        ensure!(
            step >= 1000
                || !self
                    .first_number
                    .is_some_and(|days| (30_000.0..60_000.0).contains(&days)),
            "the times look like a spreadsheet's day numbers; format the column as dates and save again"
        );
        let newest_first = steps.directions[1].steps > steps.directions[0].steps;
        let strays = &steps.directions[usize::from(!newest_first)];
        // The end of summer time repeats an hour, and a collector may deliver the odd row late.
        ensure!(
            strays.longest <= HOUR.max(step) && strays.steps <= 1 + self.rows / 100,
            "line {}: the rows are out of order; sort them by time",
            strays.line
        );

        let mut notes = vec![self.layout.to_string()];
        if strays.steps > 0 {
            notes.push(format!(
                "warning: line {}: time steps back; such rows count at the latest time seen",
                strays.line
            ));
        }
        if self.rows_with_gaps > 0 {
            notes.push(format!(
                "warning: values are missing from {} rows",
                self.rows_with_gaps
            ));
        }
        let (with_time, against) = (
            self.changes[usize::from(!newest_first)],
            self.changes[usize::from(newest_first)],
        );
        if !self.options.cumulative && with_time > 10 + 20 * against {
            notes.push("warning: the bytes hardly ever fall; if they are running totals, give --cumulative".into());
        }
        Ok(Trace {
            spool: self
                .spool
                .finish()
                .context("cannot write the temporary file")?,
            date_order,
            decimal_mark,
            newest_first,
            cumulative: self.options.cumulative,
            row_count: self.rows,
            step,
            notes,
        })
    }
}

#[cfg(test)]
mod tests;
