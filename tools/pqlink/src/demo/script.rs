//! The demo's application: numbered, timestamped messages.

use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hybrid_kem::adapter::Polled;
use hybrid_kem::{Event, NodeId};
use pqlink_gateway::host::{self, Driver};

use super::path::{LOSS_FROM, REPLAYS_FROM};
use crate::link::node::ticks;

pub(super) const SENDER: NodeId = NodeId::new(1_u64.to_be_bytes());
pub(super) const RECEIVER: NodeId = NodeId::new(2_u64.to_be_bytes());
const MESSAGE_LEN: usize = 1420;

const FULL_SPEED_UNTIL: Duration = Duration::from_millis(3000);
const RESTART_AT: Duration = Duration::from_millis(8200);
const END: Duration = Duration::from_millis(9500);
/// When the nodes give up on the last messages.
const DEADLINE: Duration = Duration::from_secs(60);

const SCRIPT: [(Duration, &str); 5] = [
    (
        Duration::ZERO,
        "messages at full speed: keys rotate by volume, or else by age",
    ),
    (FULL_SPEED_UNTIL, "slowing to a trickle: keys rotate by age"),
    (
        REPLAYS_FROM,
        "the path replays records: they are dropped, and keys rotate sooner",
    ),
    (
        LOSS_FROM,
        "the path loses a fifth of its datagrams: messages are sent again",
    ),
    (
        RESTART_AT,
        "the receiver restarts without a word, and has lost its keys and buffers",
    ),
];

pub(super) struct Sent {
    pub(super) count: u64,
    pub(super) rekeys: u32,
    pub(super) resends: u32,
    pub(super) sessions: u32,
}

/// Sends until the end, and waits for the last acknowledgement.
pub(super) async fn send(
    boot: impl Fn() -> Result<Driver>,
    started: Instant,
    say: impl Fn(&dyn Display),
) -> Result<Sent> {
    let (mut driver, mut rng) = (boot()?, host::generator()?);
    let (mut script, mut trickle) = (SCRIPT.iter().peekable(), ticks(Duration::from_millis(2)));
    let (mut count, mut message) = (0_u64, [0; MESSAGE_LEN]);
    let resends = loop {
        let ticked = tokio::select! {
            _ = trickle.tick() => true,
            polled = driver.poll(&mut rng) => {
                match polled? {
                    Polled::Event(_, Event::Up(_)) => say(&"handshake done: the link is up"),
                    Polled::Event(_, Event::Rekeyed { epoch, reason }) => {
                        say(&format_args!("  key {epoch:<2} because of {reason}"));
                    }
                    Polled::Event(_, event) => say(&format_args!("  {event}")),
                    _ => {}
                }
                false
            }
        };
        let (now, sessions) = (started.elapsed(), driver.endpoint().stats().sessions);
        if let Some((_, line)) = script.next_if(|(from, _)| now >= *from && sessions > 0) {
            say(line);
        }
        let messages = driver
            .layer_mut()
            .peer(RECEIVER)
            .context("no room for the peer")?;
        if now >= DEADLINE || now >= END && sessions > 1 && messages.status().unsettled == 0 {
            break messages.status().resends;
        }
        let burst = match now < FULL_SPEED_UNTIL {
            _ if sessions == 0 => 0,
            true => usize::MAX,
            false => usize::from(ticked && (now < END || sessions < 2)),
        };
        for _ in 0..burst {
            message[..8].copy_from_slice(&count.to_be_bytes());
            message[8..16].copy_from_slice(&(now.as_micros() as u64).to_be_bytes());
            let Ok(_) = messages.send(&message) else {
                break;
            };
            count += 1;
        }
    };
    let stats = driver.endpoint().stats();
    Ok(Sent {
        count,
        rekeys: stats.rekeys,
        resends,
        sessions: stats.sessions,
    })
}

/// What the receiver's application has stored, which outlives the restart.
#[derive(Default)]
pub(super) struct Received {
    /// The messages that came in order, with none missing before them.
    pub(super) count: u64,
    /// Those that came again because the restart lost their acknowledgement.
    pub(super) repeated: u64,
    pub(super) longest_gap: Duration,
    /// One for each message that came at full speed, ascending.
    latencies_us: Vec<u64>,
    first_and_last: Option<(Duration, Duration)>,
}

impl Received {
    pub(super) fn percentile(&self, percent: usize) -> u64 {
        let index = self.latencies_us.len() * percent / 100;
        self.latencies_us.get(index).copied().unwrap_or(0)
    }

    pub(super) fn goodput_mbps(&self) -> f64 {
        let (first, last) = self.first_and_last.unwrap_or_default();
        (8 * MESSAGE_LEN * self.latencies_us.len()) as f64
            / (last - first).as_micros().max(1) as f64
    }

    fn store(&mut self, now: Duration, message: &[u8]) -> Option<()> {
        let [number, stamp] = message.as_chunks().0.first_chunk()?.map(u64::from_be_bytes);
        self.repeated += u64::from(number < self.count);
        self.count += u64::from(number == self.count);
        // In the trickle the gaps are the sender's own pauses.
        if now < FULL_SPEED_UNTIL {
            let (_, last) = self.first_and_last.get_or_insert((now, now));
            self.longest_gap = self.longest_gap.max(now - std::mem::replace(last, now));
            (self.latencies_us).push((now.as_micros() as u64).saturating_sub(stamp));
        }
        Some(())
    }
}

/// Receives until `stop`, and restarts once on the way.
pub(super) async fn receive(
    boot: impl Fn() -> Result<Driver>,
    started: Instant,
    stop: impl Future,
) -> Result<Received> {
    let (mut driver, mut rng, mut received) = (boot()?, host::generator()?, Received::default());
    let (mut restarted, mut stop) = (false, std::pin::pin!(stop));
    loop {
        tokio::select! {
            _ = &mut stop => break,
            polled = driver.poll(&mut rng) => {
                polled?;
            }
        }
        let messages = driver
            .layer_mut()
            .peer(SENDER)
            .context("no room for the peer")?;
        while let Some(message) = messages.take() {
            received.store(started.elapsed(), message.data);
        }
        if started.elapsed() >= RESTART_AT && received.count > 0 && !restarted {
            drop(driver);
            (driver, restarted) = (boot()?, true);
        }
    }
    received.latencies_us.sort_unstable();
    Ok(received)
}
