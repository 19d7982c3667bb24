//! The demo's application: numbered, timestamped records, with a window of receipts so that the
//! sender never overruns the receiver's socket.

use std::time::Duration;

use anyhow::Result;

use super::node::Node;

const RECORD: usize = 1420;
/// Records in flight. A default socket buffer holds about three times as many.
const WINDOW: u64 = 24;
const RECEIPT_EVERY: u64 = 8;

const FULL_SPEED_UNTIL: Duration = Duration::from_millis(4500);
const REPLAYS_FROM: Duration = Duration::from_millis(7500);
const END: Duration = Duration::from_millis(9500);
/// How long the nodes wait for the last records.
const GRACE: Duration = Duration::from_secs(3);

/// Sends until the end, and returns how many records that was.
pub(super) fn send(node: &mut Node) -> Result<u64> {
    let mut script = [
        (
            Duration::ZERO,
            "streaming at full speed: keys rotate by volume, or else by age",
        ),
        (FULL_SPEED_UNTIL, "slowing to a trickle: keys rotate by age"),
        (
            REPLAYS_FROM,
            "replayed records arrive: they are dropped, and keys rotate sooner",
        ),
    ]
    .into_iter()
    .peekable();
    let (mut sent, mut receipted) = (0_u64, 0);
    let mut record = [0; RECORD];
    while node.elapsed() < END || receipted < sent && node.elapsed() < END + GRACE {
        if let Some(receipt) = node.turn()?.and_then(|data| data.first_chunk()) {
            receipted = receipted.max(u64::from_be_bytes(*receipt));
            // In the trickle, only a wait that times out lets the next record go.
            if node.elapsed() >= FULL_SPEED_UNTIL {
                continue;
            }
        }
        let now = node.elapsed();
        if let Some((_, line)) = script.next_if(|&(from, _)| now >= from && sent > 0) {
            node.say(line);
        }
        let burst = if now < FULL_SPEED_UNTIL {
            WINDOW
        } else {
            u64::from(now < END)
        };
        for _ in 0..burst.min(WINDOW - (sent - receipted)) {
            record[..8].copy_from_slice(&(sent + 1).to_be_bytes());
            record[8..16].copy_from_slice(&(node.elapsed().as_micros() as u64).to_be_bytes());
            sent += u64::from(node.send(&record, 1)?);
        }
    }
    node.link.close();
    node.turn()?;
    Ok(sent)
}

#[derive(Default)]
pub(super) struct Received {
    /// One for each record delivered, ascending.
    pub(super) latencies_us: Vec<u64>,
    pub(super) longest_gap: Duration,
    at_full_speed: usize,
    first: Option<Duration>,
}

impl Received {
    pub(super) fn percentile(&self, percent: usize) -> u64 {
        self.latencies_us
            .get(self.latencies_us.len() * percent / 100)
            .copied()
            .unwrap_or(0)
    }

    pub(super) fn goodput_mbps(&self) -> f64 {
        let span = FULL_SPEED_UNTIL.saturating_sub(self.first.unwrap_or_default());
        (8 * RECORD * self.at_full_speed) as f64 / span.as_micros().max(1) as f64
    }
}

/// Receives until the sender closes the link.
pub(super) fn receive(node: &mut Node) -> Result<Received> {
    let mut received = Received::default();
    let (mut highest, mut receipted, mut last) = (0, 0, None);
    while node.elapsed() < END || node.link.session().is_some() && node.elapsed() < END + GRACE {
        let fields = node
            .turn()?
            .and_then(|data| data.as_chunks().0.first_chunk().copied());
        let now = node.elapsed();
        if let Some([number, stamp]) = fields.map(|fields| fields.map(u64::from_be_bytes)) {
            highest = highest.max(number);
            received
                .latencies_us
                .push((now.as_micros() as u64).saturating_sub(stamp));
            // In the trickle the gaps are the sender's own pauses.
            if now < FULL_SPEED_UNTIL {
                let gap = now - last.replace(now).unwrap_or(now);
                received.longest_gap = received.longest_gap.max(gap);
                received.at_full_speed += 1;
            }
            received.first.get_or_insert(now);
        }
        let quiet = fields.is_none() && highest > receipted;
        if highest >= receipted + RECEIPT_EVERY || quiet {
            node.send(
                &highest.to_be_bytes(),
                if now < REPLAYS_FROM { 1 } else { 4 },
            )?;
            receipted = highest;
        }
    }
    received.latencies_us.sort_unstable();
    Ok(received)
}
