//! Traffic series in CSV, as monitoring tools and spreadsheets export them.
//!
//! The first rows decide how the file is read. What they leave open is refused with the option
//! that settles it, and every fault is found before anything is printed.

mod cells;
mod columns;
mod series;
mod spool;
#[cfg(test)]
mod tests;
mod time;

use std::io::{BufWriter, Read, Write};

use anyhow::{Context, Result, bail, ensure};

use crate::table::{Record, Table};
use cells::{Unit, is_number};
use columns::{Column, MISSING, ONE};
use spool::Spool;
use time::Clock;

/// How to read the file. Columns are given by name, or by number from 1.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reading the file", args_override_self = true)]
pub(crate) struct Options {
    /// The column of times, or those of its parts [default: found by name or content]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    time: Vec<String>,
    /// A strftime format such as '%d-%m %H:%M', a number's unit such as ms, or `spreadsheet`
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The columns of bytes, which are added up [default: found by name]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    bytes: Vec<String>,
    /// The unit of every column of bytes, or of each in turn, such as B, MiB or kbit/s
    #[arg(long, value_name = "UNITS", value_delimiter = ',')]
    unit: Vec<Unit>,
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
    /// The columns hold running totals
    #[arg(long)]
    cumulative: bool,
    /// These columns hold each row's own count, however steadily they rise
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    per_row: Vec<String>,
    /// Read only the rows of this series; may be repeated
    #[arg(long, value_name = "COLUMN=VALUE")]
    series: Vec<String>,
    /// Add up the rows of all series
    #[arg(long, conflicts_with = "cumulative")]
    merge: bool,
    /// How to read a date such as 01/02/2024 [default: as the file shows]
    #[arg(long, value_name = "ORDER", value_parser = ["month-first", "day-first"])]
    dates: Option<String>,
    /// How to read a number such as 1,234 [default: as the file shows]
    #[arg(long, value_name = "MARK", value_parser = ["point", "comma"])]
    decimal: Option<String>,
}

/// What was counted in the step that ends at `time`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Row {
    /// Milliseconds since 1970. It never decreases.
    pub(crate) time: u64,
    pub(crate) bytes: u64,
    /// CRC errors, length errors, replays and bad tags.
    pub(crate) errors: [u64; 4],
}

/// A file that has been read and found sound.
pub(crate) struct Trace {
    /// Each row's time, and then a value for each column.
    spool: Spool,
    columns: Vec<Column>,
    newest_first: bool,
    /// The rows of data, with those whose values are missing.
    pub(crate) row_count: u64,
    /// The usual time between rows, in milliseconds; at least 1.
    pub(crate) step: u64,
    /// How the file was understood, and what in it was left out.
    pub(crate) notes: Vec<String>,
}

impl Trace {
    /// Reads UTF-8 text.
    pub(crate) fn read(text: impl Read, options: &Options) -> Result<Self> {
        let (mut table, records) = Table::open(text, is_data, time::names_time)?;
        let mut wanted = Vec::new();
        for series in &options.series {
            let (name, value) = series.split_once('=').context("expected COLUMN=VALUE")?;
            wanted.push((table.column(name)?, value));
        }
        let is_wanted = |row: &Record| wanted.iter().all(|it| row.cell(it.0) == it.1);
        table.sample.retain(is_wanted);
        ensure!(!table.sample.is_empty(), "no row is of that --series");
        let mut skipped = table.titles.len();
        let clock = Clock::find(&mut table, options)?;
        let (columns, reading) = columns::find(&table, &clock, options)?;

        let file = BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
        let (width, rows) = (1 + columns.len(), 0);
        let mut spool = Spool { file, width, rows };
        let (mut footer, mut previous, mut count, mut strays, mut gaps) = (None, None, 0, 0, 0);
        for record in records {
            let row = record?;
            let (line, time) = (row.line, clock.read(&row));
            let is_remark = time.is_err() && (row.is_comment() || row.cells == table.header);
            if is_remark || !is_wanted(&row) {
                skipped += 1;
                continue;
            }
            // A row with a word for its time is a summary, but only at the end of the file.
            let is_word = || !clock.text(&row).starts_with(char::is_numeric);
            if time.is_err() && (row.cells.len() == 1 || is_word()) {
                (footer, skipped) = (footer.or(time.err()), skipped + 1);
                continue;
            }
            let time = footer.take().map_or(time, Err)?;
            table.check_width(&row)?;
            // The end of summer time repeats an hour, and a collector may deliver a row late.
            let before = previous.replace(time).unwrap_or(time);
            if time != before && (time < before) != clock.newest_first {
                strays += 1;
                let is_rare = strays <= 1 + table.sample.len().max(count) / 100;
                if !is_rare || time.abs_diff(before) > clock.step.max(time::HOUR) {
                    bail!("line {line}: the rows are out of order, or another series begins");
                }
            }
            let values = columns.iter().map(|column| column.read(&row));
            let values = values.collect::<Result<Vec<_>>>()?;
            let missing = values.iter().filter(|&&it| it == MISSING).count();
            (count, gaps) = (count + 1, gaps + missing);
            if missing < values.len() {
                spool.rows += 1;
                for number in [time.into()].iter().chain(&values) {
                    spool.file.write_all(&number.to_le_bytes())?;
                }
            }
        }
        spool.file.flush()?;
        let notes = [
            (skipped, "titles, remarks or other series' rows are skipped"),
            (gaps, "values are missing"),
            (strays, "rows step back, and count at the latest time seen"),
        ];
        let notes = notes.iter().filter(|(count, _)| *count > 0);
        let notes = notes.map(|(count, what)| format!("note: {count} {what}"));
        Ok(Self {
            spool,
            columns,
            newest_first: clock.newest_first,
            row_count: count as u64,
            step: clock.step,
            notes: [reading].into_iter().chain(notes).collect(),
        })
    }

    /// The rows that have values, oldest first.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Result<Row>> {
        let (mut row, mut totals) = (Row::default(), vec![None; self.columns.len()]);
        self.spool.read(self.newest_first).map(move |values| {
            let (values, mut sums) = (values?, [0; 5]);
            let columns = self.columns.iter().enumerate();
            for (at, column) in columns.filter(|(at, _)| values[1 + at] != MISSING) {
                sums[column.role] += column.count(values[1 + at], &mut totals[at]);
            }
            let round = |sum| u64::try_from((sum + ONE / 2) / ONE).unwrap_or(u64::MAX);
            let [bytes, errors @ ..] = sums.map(round);
            (row.time, row.bytes, row.errors) = (row.time.max(values[0] as u64), bytes, errors);
            Ok(row)
        })
    }
}

/// Whether a row holds a number and a time, even a time in a form that is not known.
fn is_data(row: &Record) -> bool {
    let is_value = |it: &&String| {
        let is_clock = it.contains(':') && it.contains(char::is_numeric);
        it.starts_with(char::is_numeric) || is_clock || is_number(it) || time::is_date(it)
    };
    let has_number = row.cells.iter().any(|cell| is_number(cell));
    has_number && row.cells.iter().filter(is_value).count() > 1 && !row.cell(0).starts_with("# ")
}
