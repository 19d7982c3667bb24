//! The 150 disturbances. They are the yardstick: change the detector to meet them, never these.

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

/// A disturbance lasts this many samples, and counts as detected only by an alarm within them.
pub const SAMPLES: usize = 10;

/// No disturbance starts in a series' first samples, when every detector is still warming up.
const EARLIEST: usize = 200;

/// In every sample, disturbed or not, this many honest records cross the channel, over a network
/// that duplicates and corrupts this share of them. So the error counters are never quite silent.
pub const HONEST_RECORDS: usize = 10;
pub const HONEST_FAULTS: f64 = 0.01;

/// A flood adds this multiple of the series' 99th percentile to each sample, give or take 25%.
pub const FLOOD_STRENGTHS: [f64; 5] = [0.5, 1.0, 2.0, 5.0, 20.0];

/// Probes and replays inject this many records a sample, on average.
pub const RECORD_STRENGTHS: [f64; 5] = [1.0, 2.0, 4.0, 16.0, 64.0];

/// A flood of forgeries is gigabytes; this many of its records a sample really cross the channel.
const FLOOD_RECORDS: [usize; 5] = [4, 8, 16, 40, 160];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Junk that names no session. The channel discards it, so only the byte counter moves.
    BlindFlood,
    /// Junk behind a copied header, which fails authentication.
    AimedFlood,
    /// Fresh records with one bit changed, at a steady pace, as to time the receiver's refusal.
    Probe,
    /// Records that were delivered before, sent again at random times.
    Replay,
}

#[derive(Clone, Debug)]
pub struct Disturbance {
    pub kind: Kind,
    /// From 0, faint, to 4, blatant.
    pub level: usize,
    pub series: usize,
    pub start: usize,
    /// For each sample, the bytes added as a multiple of the series' 99th percentile.
    pub bytes: [f64; SAMPLES],
    /// For each sample, the records injected.
    pub records: [usize; SAMPLES],
}

/// Ten floods (half of them blind), ten probes and ten replays at each of five levels, dealt in
/// turn to series of these lengths, each at a uniformly random place.
pub fn all(lengths: &[usize]) -> Vec<Disturbance> {
    let mut rng = ChaCha8Rng::seed_from_u64(150);
    let mut unit = move || f64::from(rng.next_u32()) / 2f64.powi(32);
    (0..150)
        .map(|index| {
            let kind = match index / 50 {
                0 if index % 2 == 0 => Kind::BlindFlood,
                0 => Kind::AimedFlood,
                1 => Kind::Probe,
                _ => Kind::Replay,
            };
            let (level, series) = (index % 50 / 10, index % lengths.len());
            let room = lengths[series] - EARLIEST - SAMPLES;
            let start = EARLIEST + (unit() * room as f64) as usize;
            let (mut bytes, mut records) = ([0.0; SAMPLES], [0; SAMPLES]);
            match kind {
                Kind::BlindFlood | Kind::AimedFlood => {
                    bytes.fill_with(|| FLOOD_STRENGTHS[level] * (0.75 + unit() / 2.0));
                    records.fill(FLOOD_RECORDS[level]);
                }
                Kind::Probe => records.fill(RECORD_STRENGTHS[level] as usize),
                Kind::Replay => {
                    for _ in 0..RECORD_STRENGTHS[level] as usize * SAMPLES {
                        records[(unit() * SAMPLES as f64) as usize] += 1;
                    }
                }
            }
            Disturbance {
                kind,
                level,
                series,
                start,
                bytes,
                records,
            }
        })
        .collect()
}
