//! The column of times, read as milliseconds since 1970 in UTC.

use anyhow::{Context, Result, ensure};
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};

use super::Options;
use super::cells::{Readings, is_number, mentions, pick, quantity, seconds, settle, words};
use crate::ask::ask;
use crate::input::excerpt;
use crate::table::{Record, Table};

pub(super) const HOUR: u64 = 3_600_000;
const EPOCH: Date = Date::constant(1970, 1, 1);
const ORDERS: [&str; 2] = ["--dates month-first", "--dates day-first"];
/// The formats of dates in each of those orders, and those that have only one reading.
const ORDERED: [&str; 2] = ["%m/%d/%Y|%m/%d/%y|%m-%d-%Y", "%d/%m/%Y|%d/%m/%y|%d-%m-%Y"];
const CERTAIN: &str = "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d.%m.%Y|%d.%m.%y|%d %b %Y|%d %B %Y|%d-%b-%Y|\
    %d-%b-%y|%b %d, %Y|%B %d, %Y|%b %d %Y|%a, %d %b %Y|%A, %B %d, %Y|%Y%m%d";

pub(super) fn names_time(name: &str) -> bool {
    const NAMES: &str = "time timestamp date datetime unix unixtime epoch t utc clock";
    mentions(name, NAMES)
}

fn is_unix(cell: &str) -> bool {
    number(cell, None).is_some_and(|millis| (4e11..4e12).contains(&millis))
}

pub(super) fn is_date(cell: &str) -> bool {
    written(cell) != [None; 2] && !is_number(cell)
}

pub(super) struct Clock {
    /// The time, or the date and then the time of day.
    pub(super) columns: Vec<usize>,
    /// A strftime format or a unit; none for the usual forms.
    format: Option<String>,
    order: Option<usize>,
}

impl Clock {
    pub(super) fn find(table: &Table, options: &Options) -> Result<Self> {
        let (row, names) = (&table.sample[0], &table.names);
        let find = |test: &dyn Fn(&str, &str) -> bool| {
            (0..names.len()).find(|&index| test(&names[index], row.cell(index)))
        };
        let found = find(&|name, cell| names_time(name) && (is_date(cell) || is_unix(cell)))
            .or(find(&|_, cell| is_date(cell)))
            .or(find(&|name, _| names_time(name)))
            .or(find(&|_, cell| !cell.is_empty()));
        let named = options.time.iter().map(|name| table.column(name));
        let mut columns: Vec<_> = named.collect::<Result<_>>()?;
        if columns.is_empty() {
            columns.push(found.unwrap_or(0));
        }
        let (first, mut format) = (row.cell(columns[0]), options.time_format.clone());
        let is_day = !first.contains(':') && written(first) != [None; 2];
        if is_day && columns.len() == 1 {
            columns.extend(find(&|_, it| it.contains(':') && time_of_day(it).is_some()));
        } else if format.is_none() && is_number(first) {
            format = unit_of(table, columns[0])?;
        }
        let mut clock = Self {
            columns,
            format,
            order: None,
        };
        let times = Vec::from_iter(table.sample.iter().map(|row| clock.readings(row)));
        // Read the wrong way round, every midnight is a jump of a month.
        let days = [0, 1].map(|order| {
            let steps = times
                .windows(2)
                .filter_map(|it| Some(it[1][order]? - it[0][order]?));
            steps.map(f64::abs).fold(0.0, f64::max) as u64 / (24 * HOUR)
        });
        let likely = (0..2).find(|&order| days[order] == 0 && days[1 - order] >= 27);
        let chose = options.dates.as_ref().map(|it| it == "day-first");
        clock.order = settle(chose, times.into_iter()).or(likely);
        clock.read(row).map(|_| clock)
    }

    pub(super) fn text(&self, row: &Record) -> String {
        Vec::from_iter(self.columns.iter().map(|&index| row.cell(index))).join(" ")
    }

    fn readings(&self, row: &Record) -> Readings {
        let text = self.text(row);
        match self.format.as_deref() {
            Some(format) if format.contains('%') => [formatted(format, &text); 2],
            Some("spreadsheet") => [number(&text, seconds("day")).and_then(from_1900); 2],
            Some(unit) => [seconds(unit).and_then(|unit| number(&text, Some(unit))); 2],
            None if text.len() == 8 && written(&text) != [None; 2] => written(&text),
            None => number(&text, None).map_or_else(|| written(&text), |time| [Some(time); 2]),
        }
    }

    pub(super) fn read(&self, row: &Record) -> Result<u64> {
        let time = match self.readings(row) {
            [None, None] => Err(ask(
                "it is not a time in a known form",
                ["--time-format FORMAT"],
            )),
            readings => pick(readings, self.order, ORDERS),
        };
        let place = || format!("line {}: {:?}", row.line, excerpt(&self.text(row)));
        Ok(time.with_context(place)? as u64)
    }

    /// The median step between `rows`, whether the newest is first, and whether many share a time.
    pub(super) fn pace(&self, rows: &[Record]) -> Result<(u64, bool, bool)> {
        let mut times = Vec::from_iter(rows.iter().flat_map(|row| self.read(row)));
        times.dedup();
        let back = times.windows(2).filter(|it| it[1] < it[0]).count();
        let mut steps = Vec::from_iter(times.windows(2).map(|it| it[0].abs_diff(it[1])));
        ensure!(
            !steps.is_empty(),
            "a series needs two rows with different times"
        );
        steps.sort_unstable();
        // Three digits are kept, so that a collector's jitter does not lengthen the step.
        let median = steps[(steps.len() - 1) / 2];
        let step = median - median % 10u64.pow(median.ilog10().saturating_sub(2));
        ensure!(step <= 31 * 24 * HOUR, "its rows are over 31 days apart");
        Ok((
            step,
            2 * back > steps.len(),
            3 * times.len() < 2 * rows.len(),
        ))
    }
}

/// The unit that the name of a column of numbers states. Without one, they must be plainly seconds.
fn unit_of(table: &Table, index: usize) -> Result<Option<String>> {
    let (name, row) = (&table.names[index], &table.sample[0]);
    let unit = words(name).into_iter().rfind(|it| seconds(it).is_some());
    if unit.is_some() || is_unix(row.cell(index)) {
        return Ok(unit);
    }
    let values = table
        .sample
        .iter()
        .filter_map(|it| number(it.cell(index), Some(1e-3)));
    let first = values.clone().next().unwrap_or(0.0);
    let step = values
        .map(|it| (it - first).abs())
        .find(|&it| it > 0.0)
        .unwrap_or(0.0);
    let is_id = mentions(name, "tick up uptime id itemid index no n row sample")
        || (!names_time(name) && row.cells.iter().any(|it| is_unix(it)));
    let is_days = (30_000.0..60_000.0).contains(&first) && step <= 1.0;
    let is_millis = step >= 1000.0 && (step % 1000.0 == 0.0 || step % 60.0 != 0.0);
    let cause = format!(
        "{} may be an id, ticks, milliseconds or day numbers",
        table.list(&[index])
    );
    let options = ["--time-format UNIT", "--time COLUMN"].into_iter();
    ensure!(
        !is_days,
        ask(cause, ["--time-format spreadsheet", "--time-format s"])
    );
    ensure!(
        !is_id && !is_millis,
        ask(cause, options.take(1 + usize::from(is_id)))
    );
    Ok(None)
}

/// A spreadsheet counts days from 1900, to the second. Its day 25,569 is 1 January 1970.
fn from_1900(millis: f64) -> Option<f64> {
    Some((millis / 1000.0 - 25_569.0 * 86_400.0).round() * 1000.0).filter(|&it| it >= 0.0)
}

fn number(cell: &str, unit: Option<f64>) -> Option<f64> {
    if unit.is_none() && matches!(cell.len(), 12 | 14) && cell.starts_with("20") {
        return formatted(&"%Y%m%d%H%M%S"[..cell.len() - 2], cell);
    }
    let ([point, comma], size) = quantity(cell);
    let number = point.or(comma).filter(|&it| it >= 0.0 && size.is_none())?;
    // A spreadsheet shows a Unix time as 1.44105E+09, and saves what it shows.
    let is_rounded = cell.find(['e', 'E']).is_some_and(|digits| digits < 11) && number >= 1e9;
    // 10^11 seconds is the year 5138, and 10^11 milliseconds is 1973: so the size gives the unit.
    let units = unit.map_or([1.0, 1e-3, 1e-6, 1e-9], |unit| [unit; 4]);
    let unit = units.iter().find(|&it| number * it < 1e11 && !is_rounded)?;
    Some((number * unit * 1000.0).round())
}

/// Text after the format is ignored, and what the format lacks comes from 1 January 1970.
fn formatted(format: &str, text: &str) -> Option<f64> {
    let (mut parsed, _) = BrokenDownTime::parse_prefix(format, text).ok()?;
    parsed.set_year(parsed.year().or(Some(1970))).ok()?;
    parsed.set_weekday(None);
    let date = parsed.day().map_or(Ok(EPOCH), |_| parsed.to_date()).ok()?;
    let offset = parsed.offset().map_or(0, |it| it.seconds());
    millis(date, (parsed.to_time().unwrap_or_default(), offset))
}

fn written(cell: &str) -> Readings {
    // The time of day starts at the digits before the first colon.
    let parts = cell.split_once(':');
    let date = parts.map_or(cell, |it| it.0.trim_end_matches(char::is_numeric));
    // `09:00-09:05` is a range, except after the `T` of ISO 8601.
    let time = &cell[date.len()..];
    let is_range = matches!(time.find('-'), Some(4 | 5)) && !date.ends_with('T');
    let time = time_of_day(time).filter(|_| !is_range);
    let date = date.trim_end_matches([' ', 'T', 't', ',', '@', '_', '\u{a0}']);
    // Only formats with the date's first separator are tried, since a failure is slow.
    let separator = |text: &str| text.chars().find(|&c| !c.is_alphanumeric() && c != '%');
    let first = |formats: &str| {
        let formats = formats
            .split('|')
            .filter(|it| separator(it) == separator(date));
        let parse = |format| strtime::parse(format, date).ok()?.to_date().ok();
        formats
            .filter_map(parse)
            .find(|it| (1970..2100).contains(&it.year()))
    };
    let certain =
        first(CERTAIN).filter(|_| date.len() >= 6 && (date.len() == 8 || !is_number(date)));
    ORDERED.map(|formats| millis(certain.or_else(|| first(formats))?, time?))
}

/// The time, and its zone's offset in seconds.
fn time_of_day(text: &str) -> Option<(Time, i32)> {
    let (clock, zone) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let offset = match zone.trim_end_matches(" UTC").replace(':', "") {
        zone if zone.is_empty() => 0,
        // `09:00:00-09:05:00` is a range.
        zone if zone.len() > 5 => return None,
        zone => strtime::parse("%z", format!("{zone:0<5}"))
            .ok()?
            .offset()?
            .seconds(),
    };
    let clock = clock.replace(char::is_whitespace, "").replace(',', ".");
    let clock = clock.trim_end_matches("UTC").trim_end_matches("GMT");
    let mut formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p", ""].iter();
    let parsed =
        formats.find_map(|it| strtime::parse(it, clock.trim_end_matches(['Z', 'z'])).ok())?;
    Some((parsed.to_time().unwrap_or_default(), offset))
}

fn millis(date: Date, (time, offset): (Time, i32)) -> Option<f64> {
    let since = date.to_datetime(time).duration_since(EPOCH.into());
    Some(since.as_millis() as f64 - f64::from(offset) * 1000.0).filter(|&it| it >= 0.0)
}
