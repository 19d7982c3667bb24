//! The paper's figure 8: a 565 Mbit/s stream on a gigabit link that others share.
//!
//! Rates and volumes are a thousandth of those, so that every record can really be sealed and
//! opened; times are not scaled.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bench::Figures;
use fa_kyber::Config;
use hybrid_kem::Event;
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::pair::{self, RECEIVER, SENDER};

const CAPACITY: f64 = 125e3;
const QUEUE_BYTES: f64 = 16e3;
const RECORDS_A_SECOND: u32 = 50;
const RECORD_BYTES: usize = 1412;
const RECORD_OVERHEAD: usize = 28;
/// Three hours, and five minutes for the last rekey.
const SECONDS: u32 = 3 * 3600 + 300;

fn scaled() -> Config {
    let full = Config::DEFAULT;
    // A thousandth of the bandwidth is ten fewer doublings, which the base makes up.
    let base = full.base_volume() + full.alpha() * 1000f32.log2();
    full.with_capacity(CAPACITY as f32)
        .with_min_volume(full.min_volume() / 1000)
        .with_max_volume(full.max_volume() / 1000)
        .with_base_volume(base / 1e3)
        .with_alpha(full.alpha() / 1e3)
        .with_beta(full.beta() / 1e3)
}

pub fn measure(figures: &mut Figures, percent: u32) {
    let share = f64::from(percent) / 100.0;
    let mut network = pair::connect("psk-mlkem768-aesgcm", scaled());
    let unit = |rng: &mut ChaCha8Rng| f64::from(rng.next_u32()) / 2f64.powi(32);

    // The others take their share first. Both directions queue for the rest, and are dropped at
    // random once the queue is half full.
    let backlog = Rc::new(Cell::new(0.0));
    let (queue, mut rng) = (backlog.clone(), ChaCha8Rng::seed_from_u64(8));
    network.set_tap(move |datagram| {
        if unit(&mut rng) < 2.0 * queue.get() / QUEUE_BYTES - 1.0 {
            return vec![];
        }
        queue.set(queue.get() + datagram.bytes.len() as f64);
        vec![Duration::from_secs_f64(
            queue.get() / (CAPACITY * (1.0 - share)),
        )]
    });

    let mut rng = ChaCha8Rng::seed_from_u64(percent.into());
    let (mut delivered, mut asked, mut due_since) = (0, 0, None);
    let (mut changed, mut last_changed, mut longest) = (0, 0, 0);
    network.take_events(SENDER);
    pair::observe(&mut network, SENDER, 0);
    for second in 1..=SECONDS {
        let mut wire = 0.0;
        for _ in 0..RECORDS_A_SECOND {
            let tick = CAPACITY / f64::from(RECORDS_A_SECOND);
            let others = tick * (share + share.min(1.0 - share) * (2.0 * unit(&mut rng) - 1.0));
            backlog.set((backlog.get() - (tick - others)).max(0.0));
            wire += others + RECORD_BYTES as f64;
            network
                .send(
                    SENDER,
                    pair::id(RECEIVER),
                    &[0; RECORD_BYTES - RECORD_OVERHEAD],
                )
                .expect("the link stays up");
            network.run_for(Duration::from_secs(1) / RECORDS_A_SECOND);
        }
        delivered += network
            .take_data(RECEIVER)
            .iter()
            .map(|record| record.1.len())
            .sum::<usize>();

        // A rekey can fall due and finish between two looks at the policy.
        for (_, event) in network.take_events(SENDER) {
            if matches!(event, Event::Rekeyed { .. } | Event::Up(_)) {
                asked += u32::from(due_since.is_none() && matches!(event, Event::Rekeyed { .. }));
                longest = longest.max(second - due_since.take().unwrap_or(second - 1));
                (changed, last_changed) = (changed + 1, second);
            }
        }
        if pair::observe(&mut network, SENDER, wire as u64)
            .next_deadline()
            .is_none()
            && due_since.is_none()
        {
            (asked, due_since) = (asked + 1, Some(second));
        }
    }
    // Under heavy loss an exchange can run out of retries, and a cold start then changes the key.
    let stats = network.node(SENDER).stats();
    let mut set =
        |name: &str, value: f64| figures.set(format!("congestion_{percent}_{name}"), value);
    set(
        "goodput_mbps",
        delivered as f64 * 8.0 * 1000.0 / 1e6 / f64::from(SECONDS),
    );
    set(
        "rotations_per_hour",
        f64::from(changed) * 3600.0 / f64::from(last_changed),
    );
    set("rekey_success", f64::from(stats.rekeys) / f64::from(asked));
    set("cold_starts", (stats.sessions - 1).into());
    set("longest_rekey_s", longest.into());
}

/// What one ML-KEM-768 rekey puts on a clean wire, without UDP and IP headers.
pub fn rekey_bytes() -> f64 {
    let mut network = pair::connect("psk-mlkem768-aesgcm", Config::DEFAULT);
    let bytes = Rc::new(Cell::new(0));
    let counted = bytes.clone();
    network.set_tap(move |datagram| {
        counted.set(counted.get() + datagram.bytes.len());
        vec![Duration::ZERO]
    });
    network
        .with_node(SENDER, |link, now| link.rekey(now))
        .expect("a session");
    network.run_for(Duration::from_secs(60));
    assert_eq!(network.node(SENDER).stats().rekeys, 1);
    bytes.get() as f64
}
