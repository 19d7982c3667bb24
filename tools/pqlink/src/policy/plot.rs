//! The page that `pqlink policy replay --report` writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use fa_kyber::Config;

use super::replay::{Summary, date};
use super::simulate::{Event, Extent};
use crate::report::{LineChart, Page};

/// Time is cut into this many columns, so that a series of any length takes the same memory.
const COLUMNS: u64 = 2000;

/// The highest value in each column.
type Line = BTreeMap<u64, f64>;

pub(super) struct Plot {
    start: u64,
    column_millis: u64,
    bandwidth: Line,
    average: Line,
    errors: Line,
    threshold: Line,
    key_bytes: Line,
    key_minutes: Line,
    alarms: BTreeSet<u64>,
    early_rotations: BTreeSet<u64>,
}

impl Plot {
    pub(super) fn new(extent: &Extent) -> Self {
        Self {
            start: extent.start,
            column_millis: extent.millis().div_ceil(COLUMNS),
            bandwidth: Line::new(),
            average: Line::new(),
            errors: Line::new(),
            threshold: Line::new(),
            key_bytes: Line::new(),
            key_minutes: Line::new(),
            alarms: BTreeSet::new(),
            early_rotations: BTreeSet::new(),
        }
    }

    pub(super) fn note(&mut self, event: &Event) {
        let column = |time: u64| (time - self.start) / self.column_millis;
        let raise = |line: &mut Line, time: u64, value: f64| {
            let highest = line.entry(column(time)).or_default();
            *highest = highest.max(value);
        };
        match *event {
            Event::Rotation(key, reason) => {
                raise(&mut self.key_bytes, key.ended, key.bytes as f64);
                raise(
                    &mut self.key_minutes,
                    key.ended,
                    (key.ended - key.born) as f64 / 60e3,
                );
                if matches!(reason, fa_kyber::Reason::Anomaly(_)) {
                    self.early_rotations.insert(column(key.ended));
                }
            }
            Event::Alarm(time, _) => {
                self.alarms.insert(column(time));
            }
            Event::Row(row, from, policy) => {
                if row.time > from {
                    raise(
                        &mut self.bandwidth,
                        row.time,
                        row.bytes as f64 * 1000.0 / (row.time - from) as f64,
                    );
                }
                raise(&mut self.average, row.time, policy.bandwidth().into());
                raise(
                    &mut self.errors,
                    row.time,
                    row.errors.iter().map(|&count| count as f64).sum(),
                );
                raise(
                    &mut self.threshold,
                    row.time,
                    policy.volume_threshold() as f64,
                );
            }
        }
    }

    pub(super) fn page(&self, file: &Path, summary: &Summary, config: &Config) -> Result<Page> {
        let hours = |column: &u64| (column * self.column_millis) as f64 / 3.6e6;
        let axis = format!("hours since {} UTC", date(self.start));
        let chart =
            |title: &str, unit: &str, lines: &[(&str, &Line)], marks: (&str, &BTreeSet<u64>)| {
                let mut chart = LineChart::new(title, &axis, unit);
                for (name, line) in lines {
                    chart.line(
                        name,
                        line.iter().map(|(column, &value)| (hours(column), value)),
                    );
                }
                chart.markers(marks.0, marks.1.iter().map(hours));
                chart
            };
        let (alarms, early) = (
            ("alarm", &self.alarms),
            ("rotation for an anomaly", &self.early_rotations),
        );

        let name = file.file_name().unwrap_or_default().display();
        let mut page = Page::new(format_args!("Key rotation on {name}"));
        for line in summary.overview() {
            page.paragraph(line);
        }
        let comparison = summary.comparison();
        page.table(
            &comparison[0].each_ref().map(String::as_str),
            &comparison[1..],
        );
        let traffic = [
            ("traffic", &self.bandwidth),
            ("average, without surges", &self.average),
        ];
        page.line_chart(&chart("Traffic", "bytes a second", &traffic, alarms));
        if self.errors.values().any(|&count| count > 0.0) {
            page.line_chart(&chart(
                "Errors",
                "errors a row",
                &[("all kinds", &self.errors)],
                alarms,
            ));
        }
        let volume = [("carried", &self.key_bytes), ("threshold", &self.threshold)];
        let most = self.key_bytes.values().copied().fold(0.0, f64::max);
        // A threshold that no key comes near would press the other line flat against the axis.
        let (title, volume) = match self.threshold.values().all(|&bytes| bytes > 20.0 * most) {
            true if most > 0.0 => (
                "Bytes under each key, all under 5% of the threshold",
                &volume[..1],
            ),
            _ => ("Bytes under each key", &volume[..]),
        };
        page.line_chart(&chart(title, "bytes", volume, early));
        page.line_chart(&chart(
            "Time under each key",
            "minutes",
            &[("age at rotation", &self.key_minutes)],
            early,
        ));
        if !self.alarms.is_empty() {
            page.heading("Alarms")
                .table(&["Time (UTC)", "Cause"], summary.alarm_rows());
        }
        page.heading("Settings")
            .code(super::settings::to_toml(config)?);
        Ok(page)
    }
}
