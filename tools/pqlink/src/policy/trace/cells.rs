//! Numbers and times as people and programs write them.
//!
//! `1,234` and `01/02/2024` each have two readings, and only the rest of the file can tell which
//! is meant. So a cell gives both, and the file decides.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime;

/// A cell read with a decimal point and with a decimal comma; or month first and day first.
pub(super) type Readings<T> = [Option<T>; 2];

/// What exporters write where they have no value.
pub(super) fn is_missing(cell: &str) -> bool {
    const WORDS: [&str; 12] = [
        "",
        "-",
        "--",
        "–",
        "—",
        "nan",
        "null",
        "none",
        "na",
        "n/a",
        "#n/a",
        "undefined",
    ];
    WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// A number that is not negative, and the unit after it, if any.
pub(super) fn quantity(cell: &str) -> (Readings<f64>, Option<Unit>) {
    let digits = cell.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '/');
    let unit = Unit::parse(&cell[digits.len()..]);
    let number = if unit.is_some() {
        digits.trim_end()
    } else {
        cell
    };
    ([decimal(number, '.'), decimal(number, ',')], unit)
}

fn decimal(text: &str, point: char) -> Option<f64> {
    let is_separator = |c: char| c != point && ",. '’_\u{a0}\u{202f}\u{2009}".contains(c);
    let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
    let value: f64 = if let Some((first, rest)) = whole.split_once(is_separator) {
        // Groups of three, or of two before the last, as in India.
        let mut groups = rest.rsplit(is_separator);
        let grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && groups.next()?.len() == 3
            && groups.all(|group| matches!(group.len(), 2 | 3));
        let whole = grouped.then(|| whole.replace(is_separator, ""))?;
        format!("{whole}.{fraction}").parse().ok()?
    } else if point == ',' && whole.len() < text.len() {
        format!("{whole}.{fraction}").parse().ok()?
    } else {
        text.parse().ok()?
    };
    (value.is_finite() && value >= 0.0).then_some(value)
}

/// A unit of size or of rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Unit {
    pub(super) bytes: f64,
    pub(super) per_second: bool,
}

impl Unit {
    pub(super) const BYTE: Self = Self {
        bytes: 1.0,
        per_second: false,
    };

    /// Reads `B`, `MiB`, `octets`, `kbit/s`, `Mbps` and the like. Of `b` and `B`, `b` is the bit.
    pub(super) fn parse(word: &str) -> Option<Self> {
        let rate = ["/sec", "/s", "ps", "PS"]
            .iter()
            .find_map(|suffix| word.strip_suffix(suffix));
        let size = rate.unwrap_or(word);
        let lower = size.to_ascii_lowercase();
        let names = ["bytes", "byte", "octets", "bits", "bit", "b"];
        let (name, prefix) = names
            .iter()
            .find_map(|name| Some((*name, lower.strip_suffix(name)?)))?;
        // `rx_mb` is megabytes in any export, as `rx_mbps` is megabits.
        let bits = name.starts_with("bit")
            || rate.is_some() && (size.ends_with('b') || word.ends_with("BPS"));
        let (letter, base) = prefix
            .strip_suffix('i')
            .map_or((prefix, 1000f64), |letter| (letter, 1024.0));
        let power = (0..)
            .zip(["", "k", "m", "g", "t"])
            .find(|known| known.1 == letter)?
            .0;
        Some(Self {
            bytes: base.powi(power) / if bits { 8.0 } else { 1.0 },
            per_second: rate.is_some(),
        })
    }
}

/// Reads times, as milliseconds since 1970 in UTC.
#[derive(Default)]
pub(super) struct Clock {
    /// Most rows repeat the date of the row before, and trying every format is slow.
    date: (String, Readings<Date>),
}

impl Clock {
    pub(super) fn read(&mut self, cell: &str) -> Readings<u64> {
        if let Some(number) = decimal(cell, '.').or_else(|| decimal(cell, ',')) {
            return [numeric_time(cell, number); 2];
        }
        // The time of day starts at the digits before the first colon.
        let date = cell.find(':').map_or(cell, |colon| {
            cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit())
        });
        let Some((time, offset)) = time_of_day(&cell[date.len()..]) else {
            return [None; 2];
        };
        if self.date.0 != date {
            self.date = (
                date.to_owned(),
                dates(date.trim_end_matches([' ', 'T', 't', ',', '@', '_', '\u{a0}'])),
            );
        }
        self.date.1.map(|date| millis(date?, time, offset))
    }
}

fn millis(date: Date, time: Time, offset_seconds: i32) -> Option<u64> {
    let since = date
        .to_datetime(time)
        .duration_since(Date::constant(1970, 1, 1).into());
    (since.as_millis() - i128::from(offset_seconds) * 1000)
        .try_into()
        .ok()
}

fn numeric_time(cell: &str, number: f64) -> Option<u64> {
    // A spreadsheet shows a Unix time as 1.44105E+09, and saves what it shows.
    if cell.find(['e', 'E']).is_some_and(|digits| digits < 11) && number >= 1e9 {
        return None;
    }
    if cell.len() == 14 && cell.starts_with("20") {
        let time = strtime::parse("%Y%m%d%H%M%S", cell)
            .ok()?
            .to_datetime()
            .ok()?;
        return millis(time.date(), time.time(), 0);
    }
    // 10^11 seconds is the year 5138, and 10^11 milliseconds is 1973: so the size gives the unit.
    let per_second = [1.0, 1e3, 1e6, 1e9]
        .into_iter()
        .find(|unit| number / unit < 1e11)?;
    Some((number / per_second * 1000.0).round() as u64)
}

fn dates(text: &str) -> Readings<Date> {
    let first = |formats: &[&str]| {
        formats.iter().find_map(|format| {
            let date = strtime::parse(format, text).ok()?.to_date().ok()?;
            (date.year() >= 1970).then_some(date)
        })
    };
    let certain = first(&[
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d.%m.%Y",
        "%d.%m.%y",
        "%d %b %Y",
        "%d %B %Y",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%b %d, %Y",
        "%B %d, %Y",
        "%b %d %Y",
        "%a, %d %b %Y",
        "%A, %B %d, %Y",
    ]);
    [
        ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"],
        ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"],
    ]
    .map(|formats| certain.or_else(|| first(&formats)))
}

/// The time, and its zone's offset in seconds.
fn time_of_day(text: &str) -> Option<(Time, i32)> {
    if text.is_empty() {
        return Some((Time::midnight(), 0));
    }
    let (clock, zone) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let offset = match zone.trim_end_matches(" UTC") {
        "" => 0,
        zone => strtime::parse("%z", format!("{:0<5}", zone.replace(':', "")))
            .ok()?
            .offset()?
            .seconds(),
    };
    let clock = clock.trim_end();
    let clock = ["Z", "z", "UTC", "GMT"]
        .iter()
        .find_map(|utc| clock.strip_suffix(utc))
        .unwrap_or(clock);
    let time = clock.parse().ok().or_else(|| {
        let clock = clock.replace(char::is_whitespace, "");
        let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"];
        formats
            .iter()
            .find_map(|format| strtime::parse(format, &clock).ok()?.to_time().ok())
    });
    Some((time?, offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_gives_each_reading_that_is_possible() {
        for (cell, readings) in [
            ("42", [Some(42.0), Some(42.0)]),
            ("94.8", [Some(94.8), None]),
            ("94,8", [None, Some(94.8)]),
            ("1,234", [Some(1234.0), Some(1.234)]),
            ("0,125", [None, Some(0.125)]),
            ("1.234.567,5", [None, Some(1_234_567.5)]),
            ("12,34,567", [Some(1_234_567.0), None]),
            ("1\u{a0}234", [Some(1234.0), Some(1234.0)]),
            ("1.5E+3", [Some(1500.0), None]),
            ("-1", [None, None]),
            ("inf", [None, None]),
            ("5 apples", [None, None]),
        ] {
            assert_eq!(quantity(cell).0, readings, "{cell}");
        }
    }

    #[test]
    fn units_tell_bits_from_bytes_and_rates_from_sizes() {
        for (cell, bytes, per_second) in [
            ("2 MiB", 1_048_576.0, false),
            ("2kB", 1000.0, false),
            ("2 Mb/s", 125_000.0, true),
            ("2 MB/s", 1e6, true),
            ("2 gbps", 125e6, true),
        ] {
            assert_eq!(
                quantity(cell),
                ([Some(2.0); 2], Some(Unit { bytes, per_second }))
            );
        }
    }

    #[test]
    fn every_spelling_of_a_time_gives_the_same_instant() {
        for cell in [
            "1393695360",
            "1393695360.0",
            "1393695360000",
            "1393695360000000000",
            "20140301173600",
            "2014-03-01 17:36:00",
            "2014-03-01T17:36:00.000Z",
            "2014-03-01T19:06:00+01:30",
            "2014-03-01 09:36:00 -0800",
            "2014-03-01 18:36:00+01",
            "2014-03-01 17:36:00 +0000 UTC",
            "2014/03/01 17:36 UTC",
            "01.03.2014 17:36",
            "Mar 1, 2014 @ 17:36:00.000",
            "1-Mar-14 5:36:00\u{202f}PM",
            "Sat, 01 Mar 2014 17:36:00 GMT",
        ] {
            assert_eq!(
                Clock::default().read(cell),
                [Some(1_393_695_360_000); 2],
                "{cell}"
            );
        }
        let both = Clock::default().read("3/1/2014 5:36 PM");
        assert_eq!(both, [Some(1_393_695_360_000), Some(1_388_770_560_000)]);
        for cell in [
            "2014-03-01 17:36 CET",
            "2014-02-30",
            "17:36:00",
            "1.39370E+09",
            "1969-12-31",
        ] {
            assert_eq!(Clock::default().read(cell), [None; 2], "{cell}");
        }
    }
}
