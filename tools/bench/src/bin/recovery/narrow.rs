//! Heavy loss, small frames and slow radios.

use std::time::Duration;

use bench::Figures;
use hybrid_kem::{Event, Instant, Medium};

use crate::pair::{DEVICE, GATEWAY, Pair, Setup};
use crate::{Seeds, Spread};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const LOSS: f64 = 0.1;

/// From the moment that a rekey is due until the device has a new key, by rekey or by cold start,
/// while it sends five records a second.
pub fn rekey_at_heavy_loss(seeds: Seeds, figures: &mut Figures) {
    let setup = Setup::new("psk-mlkem768-chacha", Medium::default());
    let is_new_key =
        |(_, event): &(_, Event)| matches!(event, Event::Up { .. } | Event::Rekeyed { .. });
    let waits = seeds.run(|seed| {
        let mut pair = Pair::connected(&setup, seed);
        let send_until = |pair: &mut Pair, end: Instant, stop: bool| {
            while pair.0.now() < end {
                pair.send(DEVICE);
                let keyed = pair.0.run_until(Duration::from_millis(200), |net| {
                    net.take_events(DEVICE).iter().any(is_new_key) && stop
                });
                if keyed {
                    return;
                }
            }
        };
        // The loss has lasted for a while when the key falls due.
        pair.set_loss(0.65);
        let due = pair.0.now() + Duration::from_secs(60) + pair.random(Duration::from_secs(60));
        send_until(&mut pair, due, false);
        let due = pair.0.now();
        // Without a session, the wait is for the dial that is under way.
        _ = pair.0.with_node(DEVICE, |link, now| link.rekey(now));
        send_until(&mut pair, due + HOUR, true);
        pair.seconds_since(due)
    });
    waits.publish("key_at_65_loss_s", figures);
}

/// The medians of a cold start.
struct ColdStart {
    seconds: f64,
    bytes: f64,
    refused: f64,
}

/// The time is until both ends are up, and the bytes until both are idle as well.
fn cold_start(setup: &Setup, seeds: Seeds, loss: f64) -> ColdStart {
    let run = |seed| {
        let mut pair = Pair::new(setup, seed, loss);
        pair.connect(7 * DAY);
        let seconds = pair.seconds_since(Instant::ZERO);
        pair.0.run_until(DAY, |net| {
            net.node(DEVICE).is_idle() && net.node(GATEWAY).is_idle()
        });
        [seconds, pair.bytes(), pair.refused()]
    };
    let runs: Vec<_> = (0..seeds.0).map(run).collect();
    let median = |at: usize| Spread::of(runs.iter().map(|run| run[at])).percentile(50);
    ColdStart {
        seconds: median(0),
        bytes: median(1),
        refused: runs.iter().map(|run| run[2]).sum(),
    }
}

pub fn small_frames(seeds: Seeds, figures: &mut Figures) {
    let setup = Setup::new(
        "fleet-mlkem512-chacha",
        Medium::default().with_frame_size(64),
    );
    let [clean, lossy] = [0.0, LOSS].map(|loss| cold_start(&setup, seeds, loss));
    figures.set("clean_handshake_bytes", clean.bytes);
    figures.set("lossy_handshake_bytes", lossy.bytes);
    figures.set("lossy_handshake_bytes_ratio", lossy.bytes / clean.bytes);
    figures.set("lossy_handshake_s", lossy.seconds);
}

pub fn lora_handshakes(seeds: Seeds, figures: &mut Figures) {
    for (name, suite) in [
        ("lora", "psk-mlkem512-chacha"),
        ("lora_fleet", "fleet-mlkem512-chacha"),
    ] {
        let setup = Setup::new(suite, Medium::LORA);
        let [clean, lossy] = [0.0, LOSS].map(|loss| cold_start(&setup, seeds, loss));
        figures.set(format!("{name}_clean_handshake_s"), clean.seconds);
        figures.set(format!("{name}_clean_handshake_bytes"), clean.bytes);
        figures.set(format!("{name}_handshake_s"), lossy.seconds);
        figures.set(format!("{name}_handshake_bytes"), lossy.bytes);
        figures.set(
            format!("{name}_handshake_ratio"),
            lossy.seconds / clean.seconds,
        );
        figures.set(
            format!("{name}_handshake_refused"),
            clean.refused + lossy.refused,
        );
    }
}

/// The bytes a day, in both directions, of a link that carries no data for four weeks.
pub fn lora_upkeep(seeds: Seeds, figures: &mut Figures) {
    const DAYS: u32 = 28;
    let setup = Setup::new("psk-mlkem512-chacha", Medium::LORA);
    let (mut hours_down, mut refused) = (0, 0.0);
    let bytes = seeds.run(|seed| {
        let mut pair = Pair::new(&setup, seed, LOSS);
        pair.connect(7 * DAY);
        let before = pair.bytes();
        for _ in 0..24 * DAYS {
            pair.0.run_for(HOUR);
            hours_down += u32::from(!pair.connect(Duration::ZERO));
        }
        refused += pair.refused();
        (pair.bytes() - before) / f64::from(DAYS)
    });
    figures.set("lora_upkeep_bytes", bytes.percentile(50));
    figures.set("lora_upkeep_bytes_p99", bytes.percentile(99));
    figures.set("lora_upkeep_hours_down", hours_down.into());
    figures.set("lora_upkeep_refused", refused);
}
