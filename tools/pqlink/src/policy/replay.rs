//! `pqlink policy replay`.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use fa_kyber::Cause;
use serde_json::{Value, json};

use super::Input;
use super::plot::Plot;
use super::settings::{parse_span, show_span};
use super::simulate::{self, Event, Extent, Key, share};
use super::trace::Row;
use crate::report::Destination;

/// Tables of alarms stop after this many; `--list` and `--json` give them all.
const ALARMS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print every rotation and alarm, and the summary, as one JSON object
    #[arg(long)]
    json: bool,
    /// Print every key, with its time, bytes and reason, before the summary
    #[arg(long, conflicts_with = "json")]
    list: bool,
    /// Also write a page with plots
    #[arg(long, value_name = "FILE.html", value_parser = Destination::parser())]
    report: Option<Destination>,
    /// The period of the fixed timer to compare with
    #[arg(long, value_name = "SPAN", default_value = "10m", value_parser = parse_span)]
    timer: Duration,
    /// The bytes that one rotation costs on the wire; the default is an ML-KEM-768 rekey
    #[arg(long, value_name = "BYTES", default_value_t = 2426)]
    rekey_bytes: u32,
    #[command(flatten)]
    input: Input,
}

pub(super) fn run(args: &Args) -> Result<()> {
    ensure!(args.timer.as_millis() > 0, "--timer must be at least 1 ms");
    let (config, trace, extent) = args.input.open()?;
    simulate::check_size(&config, &trace, &extent)?;

    let mut out = BufWriter::new(io::stdout().lock());
    let mut summary = Summary::new(args, &extent, trace.row_count);
    let mut plot = args.report.as_ref().map(|_| Plot::new(&extent));
    if args.json {
        write!(out, "{{\"rows\":{},\"rotations\":[", trace.row_count)?;
    }
    let last = simulate::run(config, &trace, |event| {
        if let Some(plot) = &mut plot {
            plot.note(&event);
        }
        match event {
            Event::Rotation(key, reason) => {
                if args.json {
                    let comma = if summary.policy.rotations > 0 {
                        ","
                    } else {
                        ""
                    };
                    let (time, age) = (seconds(key.ended), seconds(key.ended - key.born));
                    let (reason, bytes) = (reason.name(), key.bytes);
                    write!(
                        out,
                        "{comma}\n{{\"time\":{time},\"reason\":\"{reason}\",\"bytes\":{bytes},\"seconds\":{age}}}"
                    )?;
                } else if args.list {
                    let (time, bytes, age) = (
                        date(key.ended),
                        size(key.bytes as f64),
                        span(key.ended - key.born),
                    );
                    writeln!(
                        out,
                        "{time}  rotated after {bytes:>9} and {age:>10}: {reason}"
                    )?;
                }
                *summary.reasons.entry(reason.name()).or_default() += 1;
                summary.policy.rotations += 1;
                summary.policy.note(key);
            }
            Event::Alarm(time, cause) => {
                if args.list {
                    writeln!(out, "{}  alarm: {cause}", date(time))?;
                }
                summary.alarms.push((time, cause));
            }
            Event::Row(row, from, policy) => {
                summary.elevated += if policy.elevated().is_some() {
                    row.time - from
                } else {
                    0
                };
                summary.timer.note(row, from);
            }
        }
        Ok(())
    })?;
    summary.policy.note(last);

    if args.json {
        let alarms = summary
            .alarms
            .iter()
            .map(|&(time, cause)| json!({"time": seconds(time), "cause": cause.name()}));
        writeln!(
            out,
            "],\n\"alarms\":{},\n\"summary\":{}}}",
            Value::from_iter(alarms),
            summary.to_json()
        )?;
    } else {
        summary.print(&mut out)?;
    }
    out.flush()?;
    if let (Some(report), Some(plot)) = (&args.report, plot) {
        let page = plot.page(
            &args.input.file,
            &summary,
            &simulate::suited(config, &trace),
        )?;
        report.save(&page)?;
    }
    Ok(())
}

/// What one way of rotating did.
#[derive(Default)]
struct Tally {
    rotations: u64,
    most_bytes: u64,
    longest: u64,
}

impl Tally {
    fn note(&mut self, key: Key) {
        self.most_bytes = self.most_bytes.max(key.bytes);
        self.longest = self.longest.max(key.ended - key.born);
    }
}

/// Finds the most bytes that a key would carry under a fixed timer.
struct Timer {
    start: u64,
    period: u64,
    /// Which key is in use, and what it has carried.
    key: u64,
    bytes: u64,
    most_bytes: u64,
}

impl Timer {
    fn note(&mut self, row: &Row, from: u64) {
        let (from, to) = (from - self.start, row.time - self.start);
        let (first, last) = (
            from / self.period,
            to.saturating_sub(1).max(from) / self.period,
        );
        // Of the keys wholly inside one row, any one stands for the rest.
        let keys = [first, first + 1, last].into_iter().enumerate();
        for (_, key) in keys.filter(|&(index, key)| key <= last && (index < 2 || key > first + 1)) {
            if key != self.key {
                (self.key, self.bytes) = (key, 0);
            }
            let overlap = to.min((key + 1) * self.period) - from.max(key * self.period);
            self.bytes = self
                .bytes
                .saturating_add(share(row.bytes, overlap, to - from));
            self.most_bytes = self.most_bytes.max(self.bytes);
        }
    }
}

pub(super) struct Summary<'a> {
    extent: &'a Extent,
    rows: u64,
    rekey_bytes: u64,
    policy: Tally,
    timer: Timer,
    reasons: BTreeMap<&'static str, u64>,
    alarms: Vec<(u64, Cause)>,
    /// Milliseconds in the elevated state.
    elevated: u64,
}

impl<'a> Summary<'a> {
    fn new(args: &Args, extent: &'a Extent, rows: u64) -> Self {
        let period = args.timer.as_millis() as u64;
        Self {
            extent,
            rows,
            rekey_bytes: args.rekey_bytes.into(),
            policy: Tally::default(),
            timer: Timer {
                start: extent.start,
                period,
                key: 0,
                bytes: 0,
                most_bytes: 0,
            },
            reasons: BTreeMap::new(),
            alarms: Vec::new(),
            elevated: 0,
        }
    }

    fn timer_tally(&self) -> Tally {
        let (period, millis) = (self.timer.period, self.extent.millis());
        Tally {
            rotations: millis / period,
            most_bytes: self.timer.most_bytes,
            longest: period.min(millis),
        }
    }

    pub(super) fn overview(&self) -> [String; 3] {
        let Extent { start, end, bytes } = *self.extent;
        let reasons = Vec::from_iter(
            self.reasons
                .iter()
                .map(|(reason, count)| format!("{reason} {count}")),
        );
        let reasons = if reasons.is_empty() {
            "none".into()
        } else {
            reasons.join(", ")
        };
        let elevated = 100.0 * self.elevated as f64 / self.extent.millis() as f64;
        [
            format!(
                "{} rows, {}, from {} to {} UTC",
                self.rows,
                size(bytes),
                date(start),
                date(end)
            ),
            format!("Rotations by reason: {reasons}"),
            format!(
                "Alarms: {}; elevated for {elevated:.1}% of the time",
                self.alarms.len()
            ),
        ]
    }

    /// The policy beside the timer; the first row is the heading.
    pub(super) fn comparison(&self) -> Vec<[String; 3]> {
        let column = |name: String, tally: &Tally| {
            let (rotations, keys) = (tally.rotations, tally.rotations + 1);
            let cost = rotations as f64 * self.rekey_bytes as f64;
            [
                name,
                rotations.to_string(),
                format!("{:.2}", rotations as f64 / self.extent.hours()),
                size(self.extent.bytes / keys as f64),
                size(tally.most_bytes as f64),
                span(self.extent.millis() / keys),
                span(tally.longest),
                size(cost),
                format!("{:.4}%", 100.0 * cost / (cost + self.extent.bytes).max(1.0)),
            ]
        };
        let labels = [
            "",
            "Rotations",
            "  an hour",
            "Bytes under a key, mean",
            "  most",
            "Time under a key, mean",
            "  longest",
            "Handshake bytes",
            "  share of all bytes",
        ];
        let policy = column("Policy".into(), &self.policy);
        let timer = column(
            format!("Timer ({})", span(self.timer.period)),
            &self.timer_tally(),
        );
        labels
            .into_iter()
            .zip(policy)
            .zip(timer)
            .map(|((label, policy), timer)| [label.into(), policy, timer])
            .collect()
    }

    /// The first alarms, and then a row that counts the rest.
    pub(super) fn alarm_rows(&self) -> impl Iterator<Item = [String; 2]> {
        let shown = self
            .alarms
            .iter()
            .take(ALARMS_SHOWN)
            .map(|&(time, cause)| [date(time), cause.to_string()]);
        let rest = self.alarms.len().saturating_sub(ALARMS_SHOWN);
        shown.chain((rest > 0).then(|| [format!("and {rest} more"), "(see --list)".into()]))
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let [extent, reasons, alarms] = self.overview();
        writeln!(out, "{extent}\n")?;
        for [label, policy, timer] in self.comparison() {
            writeln!(out, "{label:24}{policy:>14}{timer:>16}")?;
        }
        writeln!(out, "\n{reasons}\n{alarms}")?;
        self.alarm_rows()
            .try_for_each(|[time, cause]| writeln!(out, "  {time}  {cause}"))
    }

    fn to_json(&self) -> Value {
        let column = |tally: &Tally| {
            json!({
                "rotations": tally.rotations,
                "rotations_per_hour": tally.rotations as f64 / self.extent.hours(),
                "most_key_bytes": tally.most_bytes,
                "longest_key_seconds": seconds(tally.longest),
                "handshake_bytes": tally.rotations.saturating_mul(self.rekey_bytes),
            })
        };
        json!({
            "start": seconds(self.extent.start),
            "end": seconds(self.extent.end),
            "bytes": self.extent.bytes as u64,
            "elevated_seconds": seconds(self.elevated),
            "reasons": self.reasons,
            "policy": column(&self.policy),
            "timer": column(&self.timer_tally()),
        })
    }
}

/// An integer where it can be, for scripts that expect one.
fn seconds(millis: u64) -> Value {
    if millis.is_multiple_of(1000) {
        json!(millis / 1000)
    } else {
        json!(millis as f64 / 1000.0)
    }
}

pub(super) fn date(millis: u64) -> String {
    let time = jiff::Timestamp::from_millisecond(millis as i64).unwrap_or(jiff::Timestamp::MAX);
    time.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn span(millis: u64) -> String {
    show_span(if millis < 10_000 {
        Duration::from_millis(millis)
    } else {
        Duration::from_secs(millis / 1000)
    })
}

fn size(bytes: f64) -> String {
    let units = [
        ("PB", 1e15),
        ("TB", 1e12),
        ("GB", 1e9),
        ("MB", 1e6),
        ("kB", 1e3),
    ];
    match units.into_iter().find(|unit| bytes >= unit.1) {
        Some((name, unit)) => format!("{:.1} {name}", bytes / unit),
        None => format!("{bytes:.0} B"),
    }
}
