//! The gateway loses all its state at a random moment, and is back at once.

use std::time::Duration;

use bench::Figures;
use hybrid_kem::{Medium, Retained};

use crate::Seeds;
use crate::pair::{DEVICE, GATEWAY, Pair, Setup};

const MINUTE: Duration = Duration::from_secs(60);
/// Longer than a key's hard age. A run that has not recovered by then counts as this long.
const PATIENCE: Duration = Duration::from_secs(5 * 3600);

fn setup() -> Setup {
    Setup::new("psk-mlkem768-chacha", Medium::default())
}

/// From the restart until a record arrives, for a device that sends five a second.
pub fn sender(seeds: Seeds, figures: &mut Figures) {
    const PERIOD: Duration = Duration::from_millis(200);
    let setup = setup();
    let gaps = seeds.run(|seed| {
        let mut pair = Pair::connected(&setup, seed);
        let before = pair.random(3 * MINUTE).as_millis() / PERIOD.as_millis();
        for _ in 0..before {
            pair.send(DEVICE);
            pair.0.run_for(PERIOD);
        }
        pair.0.reboot(GATEWAY, setup.boot(GATEWAY));
        pair.0.take_data(GATEWAY);
        let restart = pair.0.now();
        while pair.0.now() - restart < PATIENCE {
            pair.send(DEVICE);
            if pair
                .0
                .run_until(PERIOD, |net| !net.take_data(GATEWAY).is_empty())
            {
                break;
            }
        }
        pair.seconds_since(restart)
    });
    gaps.publish("restart_gap_s", figures);
}

/// The readings that never arrive, of a device that boots each minute, sends one, and sleeps when
/// the link is idle or after two seconds.
pub fn sleeper(seeds: Seeds, figures: &mut Figures) {
    const AWAKE: Duration = Duration::from_secs(2);
    let setup = setup();
    let losses = seeds.run(|seed| {
        let (mut pair, mut memory) = (Pair::connected(&setup, seed), [0; Retained::LEN]);
        let mut retained = Retained::new(&mut memory);
        // The restart falls anywhere in a key's life.
        let restart = pair.random(40 * MINUTE).as_secs() / 60;
        let (mut lost, mut slept) = (0, MINUTE);
        for minute in 0..restart + PATIENCE.as_secs() / 60 {
            pair.0
                .with_node(DEVICE, |link, now| link.suspend(now, &mut retained));
            pair.0.set_awake(DEVICE, false);
            pair.0.run_for(slept);
            // A reading may still have been on its way when the device went to sleep.
            lost += u32::from(minute > 0 && pair.0.take_data(GATEWAY).is_empty());
            if minute == restart {
                pair.0.reboot(GATEWAY, setup.boot(GATEWAY));
            }

            pair.0.reboot(DEVICE, setup.boot(DEVICE));
            _ = pair
                .0
                .with_node(DEVICE, |link, now| link.resume(now, &mut retained, slept));
            let woke = pair.0.now();
            pair.0
                .run_until(AWAKE, |net| net.node(DEVICE).session().is_some());
            pair.send(DEVICE);
            pair.0.run_for(Duration::ZERO);
            let left = AWAKE.saturating_sub(pair.0.now() - woke);
            pair.0.run_until(left, |net| net.node(DEVICE).is_idle());
            slept = MINUTE - (pair.0.now() - woke);
        }
        lost.into()
    });
    losses.publish("restart_sleeper_lost", figures);
}

/// From the restart until the gateway reaches a device that never sends.
pub fn listener(seeds: Seeds, figures: &mut Figures) {
    let setup = setup();
    let waits = seeds.run(|seed| {
        let mut pair = Pair::connected(&setup, seed);
        let before = pair.random(40 * MINUTE);
        pair.0.run_for(before);
        pair.0.reboot(GATEWAY, setup.boot(GATEWAY));
        let restart = pair.0.now();
        if pair.connect(PATIENCE) {
            assert!(pair.send(GATEWAY));
            assert!(
                pair.0
                    .run_until(MINUTE, |net| !net.take_data(DEVICE).is_empty())
            );
        }
        pair.seconds_since(restart)
    });
    waits.publish("restart_idle_s", figures);
}
