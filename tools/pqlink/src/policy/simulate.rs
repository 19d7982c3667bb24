//! Runs a policy over a trace, as a channel would have run it.

use std::time::Duration;

use anyhow::{Result, ensure};
use fa_kyber::{Cause, Config, Counts, Instant, Policy, Reason};

use super::trace::{Row, Trace};

/// One key, from its making to its rotation. Times are milliseconds since 1970.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub(super) born: u64,
    pub(super) ended: u64,
    pub(super) bytes: u64,
}

pub(super) enum Event<'a> {
    Rotation(Key, Reason),
    Alarm(u64, Cause),
    /// A row, the time from which its bytes flowed, and the policy after it.
    Row(&'a Row, u64, &'a Policy),
}

/// `config` with samples no shorter than the trace's rows, which cannot be split.
pub(super) fn suited(config: Config, trace: &Trace) -> Config {
    config.with_sample_interval(
        config
            .sample_interval()
            .max(Duration::from_millis(trace.step)),
    )
}

/// Tells `watch` what happens, and returns the key that is in use at the end.
///
/// The first key is made at the first row. Each later row's bytes flow evenly through the step
/// that it ends, so that a rotation falls between rows, where it would have. Every byte counts as
/// protected by the key.
pub(super) fn run(
    config: Config,
    trace: &Trace,
    mut watch: impl FnMut(Event) -> Result<()>,
) -> Result<Key> {
    let mut policy = Policy::new(suited(config, trace));
    let mut key = None;
    for row in trace.rows() {
        let row = row?;
        let key = key.get_or_insert_with(|| {
            policy.observe(Instant::from_millis(row.time), Counts::new());
            Key {
                born: row.time,
                ended: row.time,
                bytes: 0,
            }
        });
        let mut link = Link {
            policy: &mut policy,
            key,
            watch: &mut watch,
        };
        if row.time - link.key.ended > trace.step * 3 / 2 {
            // Nothing is known of a gap in the rows, and nothing is taken to have flowed in it.
            link.step(&Row {
                time: row.time - trace.step,
                bytes: 0,
                errors: [0; 4],
            })?;
        }
        let from = link.key.ended;
        link.step(&row)?;
        watch(Event::Row(&row, from, &policy))?;
    }
    key.ok_or_else(|| anyhow::anyhow!("no row has a value"))
}

/// Refuses at once a run that would be all rotations, as when the units are wrong.
pub(super) fn check_size(config: &Config, trace: &Trace, extent: &Extent) -> Result<()> {
    let limit = 20e6 + 10.0 * trace.row_count as f64;
    let by_volume = extent.bytes / config.min_volume() as f64;
    let by_age =
        extent.millis() as f64 / config.max_age().min(config.stressed_age()).as_millis() as f64;
    ensure!(
        by_volume + by_age <= limit,
        "{:.1e} bytes over {:.1e} hours could take {:.1e} rotations, and the limit is {limit:.1e}; \
         check the file's units and dates, or raise the policy's min_volume or ages",
        extent.bytes,
        extent.hours(),
        by_volume + by_age,
    );
    Ok(())
}

/// How much a trace covers.
pub(super) struct Extent {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) bytes: f64,
}

impl Extent {
    pub(super) fn of(trace: &Trace) -> Result<Self> {
        let mut extent = Self {
            start: u64::MAX,
            end: 0,
            bytes: 0.0,
        };
        for row in trace.rows() {
            let row = row?;
            (extent.start, extent.end) = (extent.start.min(row.time), row.time);
            extent.bytes += row.bytes as f64;
        }
        ensure!(
            extent.start < extent.end,
            "it takes two rows with values, at different times, to make a series"
        );
        Ok(extent)
    }

    pub(super) fn millis(&self) -> u64 {
        self.end - self.start
    }

    pub(super) fn hours(&self) -> f64 {
        self.millis() as f64 / 3.6e6
    }
}

struct Link<'a, W> {
    policy: &'a mut Policy,
    /// The key in use; it has "ended" at the time reached so far.
    key: &'a mut Key,
    watch: &'a mut W,
}

impl<W: FnMut(Event) -> Result<()>> Link<'_, W> {
    fn step(&mut self, row: &Row) -> Result<()> {
        let mut left = row.bytes;
        while left > 0 || self.key.ended < row.time {
            let (now, span) = (self.key.ended, row.time - self.key.ended);
            let deadline = self.policy.next_deadline().map_or(now, Instant::as_millis);
            let mut until = deadline.clamp(now, row.time);
            let mut bytes = share(left, until - now, span);
            let room = self
                .policy
                .volume_threshold()
                .saturating_sub(self.key.bytes);
            if bytes > room {
                (bytes, until) = (room, now + share(span, room, left));
            }
            left -= bytes;
            self.key.bytes += bytes;
            self.key.ended = until;
            self.policy.count_bytes(Instant::from_millis(until), bytes);
            self.rotate_if_due()?;
        }

        let [crc, length, replays, tags] = row.errors;
        let counts = Counts::new()
            .with_crc_errors(crc)
            .with_length_errors(length)
            .with_replays(replays)
            .with_bad_tags(tags);
        let alarms = self.policy.alarms();
        self.policy.observe(Instant::from_millis(row.time), counts);
        if let Some(cause) = self
            .policy
            .elevated()
            .filter(|_| self.policy.alarms() != alarms)
        {
            (self.watch)(Event::Alarm(row.time, cause))?;
        }
        self.rotate_if_due()
    }

    fn rotate_if_due(&mut self) -> Result<()> {
        let now = self.key.ended;
        if let Some(reason) = self.policy.poll(Instant::from_millis(now)) {
            (self.watch)(Event::Rotation(*self.key, reason))?;
            self.policy.rotated(Instant::from_millis(now));
            *self.key = Key {
                born: now,
                ended: now,
                bytes: 0,
            };
        }
        Ok(())
    }
}

/// `whole · part / of`, where `part` is at most `of`; all of it if `of` is 0.
pub(super) fn share(whole: u64, part: u64, of: u64) -> u64 {
    (u128::from(whole) * u128::from(part))
        .checked_div(of.into())
        .map_or(whole, |share| share as u64)
}
