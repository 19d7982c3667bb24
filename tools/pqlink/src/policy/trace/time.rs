//! The column of times, read as milliseconds since 1970 in UTC.

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;
use jiff::fmt::strtime::{self, BrokenDownTime};

use super::Options;
use super::cells::{agreed, decimal, is_number, mentions, narrow, seconds, words};
use crate::ask::ask;
use crate::input::excerpt;
use crate::table::{Record, Table};

pub(super) const HOUR: u64 = 3_600_000;
const DAY: u64 = 24 * HOUR;
const MONTH_FIRST: &str = "%m/%d/%Y|%m/%d/%y|%m-%d-%Y";
const DAY_FIRST: &str = "%d/%m/%Y|%d/%m/%y|%d-%m-%Y";
const CERTAIN: &str = "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d.%m.%Y|%d.%m.%y|%d %b %Y|%d %B %Y|%d-%b-%Y|\
    %d-%b-%y|%b %d, %Y|%B %d, %Y|%b %d %Y|%a, %d %b %Y|%A, %B %d, %Y|\
    %Y%m%d|%Y%m%d%H%M|%Y%m%d%H%M%S";

pub(super) fn names_time(name: &str) -> bool {
    const NAMES: &str = "time timestamp date datetime unix unixtime epoch t utc clock";
    mentions(name, NAMES)
}

pub(super) fn is_date(cell: &str) -> bool {
    cell.contains(char::is_numeric) && !is_number(cell) && !dates(cell, None).is_empty()
}

#[derive(Default)]
pub(super) struct Clock {
    /// The time, or the date and then the time of day.
    pub(super) columns: Vec<usize>,
    /// What `--time-format` gave, or the unit of a column of numbers.
    format: Option<String>,
    /// Otherwise, the formats of a date that the sample allows.
    dates: Vec<&'static str>,
    /// The median time between rows.
    pub(super) step: u64,
    pub(super) newest_first: bool,
    /// Whether many rows have the time of the row before.
    pub(super) is_shared: bool,
}

impl Clock {
    /// Leaves only rows with a time in the table's sample, oldest first.
    pub(super) fn find(table: &mut Table, options: &Options) -> Result<Self> {
        let (row, names, mut clock) = (&table.sample[0], &table.names, Self::default());
        let find = |test: &dyn Fn(&str, &str) -> bool| {
            (0..names.len()).find(|&index| test(&names[index], row.cell(index)))
        };
        let found = find(&|name, it| names_time(name) && (is_date(it) || unix_unit(it).is_some()))
            .or(find(&|_, cell| is_date(cell)))
            .or(find(&|name, _| names_time(name)))
            .or(find(&|_, cell| !cell.is_empty()));
        let named = options.time.iter().map(|name| table.column(name));
        clock.columns = named.collect::<Result<_>>()?;
        if clock.columns.is_empty() {
            clock.columns.push(found.unwrap_or(0));
        }
        let (first, order) = (clock.text(row), options.dates.as_deref());
        (clock.format, clock.dates) = (options.time_format.clone(), dates(&first, order));
        if clock.dates.is_empty() && clock.format.is_none() && is_number(&first) {
            clock.format = Some(unit_of(table, clock.columns[0])?);
        } else if !clock.dates.is_empty() && !first.contains(':') && clock.columns.len() == 1 {
            let time = find(&|_, cell| cell.contains(':') && time_of_day(cell).is_some());
            clock.columns.extend(time);
        }
        clock.settle_dates(&table.sample);
        clock.read(row)?;

        // A remark below the data can state a unit as well as one above it.
        let mut times = Vec::new();
        let is_remark = |row: &mut Record| clock.read(row).map(|it| times.push(it)).is_err();
        table.titles.extend(table.sample.extract_if(.., is_remark));
        clock.measure(times)?;
        if clock.newest_first {
            table.sample.reverse();
        }
        Ok(clock)
    }

    fn settle_dates(&mut self, rows: &[Record]) {
        let texts = Vec::from_iter(rows.iter().map(|row| self.text(row)));
        for text in &texts {
            narrow(&mut self.dates, |format| written(format, text));
        }
        // With day and month the wrong way round, every midnight is a jump of a month.
        let jump = |format: &&str| {
            let times = Vec::from_iter(texts.iter().filter_map(|text| written(format, text)));
            let steps = times.windows(2).map(|it| (it[1] - it[0]).abs() as u64);
            steps.max().unwrap_or(0)
        };
        if self.dates.len() > 1 && self.dates.iter().any(|format| jump(format) < DAY) {
            self.dates.retain(|format| jump(format) < 27 * DAY);
        }
    }

    fn measure(&mut self, mut times: Vec<u64>) -> Result<()> {
        let rows = times.len();
        times.dedup();
        ensure!(times.len() > 1, "it needs two rows with different times");
        let mut steps = Vec::from_iter(times.windows(2).map(|it| it[0].abs_diff(it[1])));
        steps.sort_unstable();
        // Three digits are kept, so that a collector's jitter does not lengthen the step.
        let median = steps[(steps.len() - 1) / 2];
        self.step = median - median % 10u64.pow(median.ilog10().saturating_sub(2));
        ensure!(self.step <= 31 * DAY, "its rows are over 31 days apart");
        self.newest_first = 2 * times.windows(2).filter(|it| it[1] < it[0]).count() > steps.len();
        self.is_shared = 3 * times.len() < 2 * rows;
        Ok(())
    }

    pub(super) fn text(&self, row: &Record) -> String {
        Vec::from_iter(self.columns.iter().map(|&index| row.cell(index))).join(" ")
    }

    pub(super) fn read(&self, row: &Record) -> Result<u64> {
        let text = self.text(row);
        let place = || format!("line {}: {:?}", row.line, excerpt(&text));
        let readings = match &self.format {
            Some(format) => Vec::from_iter(formatted(format, &text)),
            None => Vec::from_iter(self.dates.iter().filter_map(|it| written(it, &text))),
        };
        let time = agreed(readings, ["--dates month-first", "--dates day-first"]);
        let time = time.with_context(place)?.filter(|&it| it >= 0.0);
        let unknown = || ask("it is not a time in a known form", ["--time-format FORMAT"]);
        Ok(time.ok_or_else(unknown).with_context(place)? as u64)
    }
}

/// The unit that makes a number a Unix time between 1982 and 2096.
fn unix_unit(cell: &str) -> Option<String> {
    let fits = |unit: &&str| formatted(unit, cell).is_some_and(|it| (4e11..4e12).contains(&it));
    Some(["s", "ms", "us", "ns"].into_iter().find(fits)?.into())
}

/// The unit that the name or the size of numbers shows. Otherwise they must be plainly seconds.
fn unit_of(table: &Table, index: usize) -> Result<String> {
    let (name, row) = (&table.names[index], &table.sample[0]);
    let stated = words(name).into_iter().rfind(|it| seconds(it).is_some());
    if let Some(unit) = stated.or(unix_unit(row.cell(index))) {
        return Ok(unit);
    }
    let value = |row: &Record| formatted("ms", row.cell(index));
    let (first, values) = (value(row).unwrap_or(0.0), table.sample.iter());
    let second = values.filter_map(value).find(|&it| it != first);
    let step = second.map_or(0.0, |it| (it - first).abs());
    let is_id = mentions(name, "tick up uptime id itemid index no n row sample")
        || (!names_time(name) && row.cells.iter().any(|it| unix_unit(it).is_some()));
    let options: &[_] = if (30_000.0..60_000.0).contains(&first) && step <= 1.0 {
        &["--time-format spreadsheet", "--time-format s"]
    } else if is_id || (step >= 1000.0 && (step % 1000.0 == 0.0 || step % 60.0 != 0.0)) {
        &["--time-format UNIT", "--time COLUMN"]
    } else {
        return Ok("s".into());
    };
    let column = table.list(&[index]);
    let cause = format!("{column} may be an id, ticks, milliseconds or day numbers");
    bail!(ask(cause, options))
}

/// Reads a time as `--time-format` would. Text after a strftime format is ignored.
fn formatted(format: &str, text: &str) -> Option<f64> {
    if format.contains('%') {
        return millis(BrokenDownTime::parse_prefix(format, text).ok()?.0);
    }
    let number = decimal(text, '.').or_else(|| decimal(text, ','))?;
    let time = match format {
        // A spreadsheet counts days from 1900, to the second. Its day 25,569 is 1 January 1970.
        "spreadsheet" => ((number - 25_569.0) * 86_400.0).round(),
        unit => number * seconds(unit)?,
    };
    // A spreadsheet shows a Unix time as 1.44105E+09, and saves what it shows.
    let is_rounded = text.find(['e', 'E']).is_some_and(|digits| digits < 11) && number >= 1e9;
    (time < 1e11 && !is_rounded).then(|| (time * 1000.0).round())
}

/// The formats of the date that `text` starts with, in the `order` of `--dates`.
fn dates(text: &str, order: Option<&str>) -> Vec<&'static str> {
    let orders = [("month-first", MONTH_FIRST), ("day-first", DAY_FIRST)].into_iter();
    let allowed = orders.filter_map(|(name, it)| (order.unwrap_or(name) == name).then_some(it));
    let formats = allowed.chain([CERTAIN]).flat_map(|it| it.split('|'));
    formats.filter(|it| written(it, text).is_some()).collect()
}

/// Reads a date in this format, and the time of day after it in any usual form.
fn written(format: &str, text: &str) -> Option<f64> {
    let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let (date, rest) = text.split_at_checked(length)?;
    let time = rest.trim_start_matches([' ', 'T', 't', ',', '@', '_', '\u{a0}']);
    // A date of digits alone has all of them. `09:00-09:05` is a range, except after ISO's `T`.
    let is_short = date.bytes().all(|c| c.is_ascii_digit()) && length != format.len() + 2;
    let is_range = matches!(time.find('-'), Some(4 | 5)) && !rest.starts_with('T');
    let is_sound = !is_short && !is_range && !rest.starts_with(char::is_numeric);
    let is_recent = (1970..2100).contains(&parsed.year()?);
    Some(millis(parsed)? + time_of_day(time)?).filter(|_| is_sound && is_recent)
}

/// The time since midnight in UTC.
fn time_of_day(text: &str) -> Option<f64> {
    let (clock, zone) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let clock = clock.replace(char::is_whitespace, "").replace(',', ".");
    let clock = clock.trim_end_matches("UTC").trim_end_matches("GMT");
    let format = match (clock.matches(':').count(), clock.ends_with(['M', 'm'])) {
        (0, _) => "",
        (1, false) => "%H:%M",
        (1, true) => "%I:%M%p",
        (_, false) => "%H:%M:%S%.f",
        (_, true) => "%I:%M:%S%.f%p",
    };
    let mut parsed = strtime::parse(format, clock.trim_end_matches(['Z', 'z'])).ok()?;
    if !zone.is_empty() {
        // Anything longer than an offset is the end of a range, as in `09:00:00-09:05:00`.
        let zone = format!("{:0<5}", zone.trim_end_matches(" UTC").replace(':', ""));
        let offset = strtime::parse("%z", &zone).ok().filter(|_| zone.len() == 5);
        parsed.set_offset(offset?.offset());
    }
    millis(parsed)
}

/// What was not `parsed` comes from the start of 1970 in UTC.
fn millis(mut parsed: BrokenDownTime) -> Option<f64> {
    const EPOCH: Date = Date::constant(1970, 1, 1);
    parsed.set_year(parsed.year().or(Some(1970))).ok()?;
    parsed.set_weekday(None);
    let date = parsed.day().map_or(Ok(EPOCH), |_| parsed.to_date()).ok()?;
    let time = date.to_datetime(parsed.to_time().unwrap_or_default());
    let offset = parsed.offset().map_or(0, |it| it.seconds());
    Some(time.duration_since(EPOCH.into()).as_millis() as f64 - f64::from(offset) * 1000.0)
}
