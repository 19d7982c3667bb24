//! `fa-kyber` on its own: two simulated hours of some other channel, with a replay attack in the
//! second.

use fa_kyber::{Config, Counts, Instant, Policy};

fn main() {
    let mut policy = Policy::new(Config::DEFAULT);
    for second in 0..=7200 {
        let now = Instant::from_millis(second * 1000);
        // What your channel counted in the last second.
        let replays = if (4000..4060).contains(&second) {
            25
        } else {
            0
        };
        let counts = Counts::new()
            .with_key_bytes(1_000_000)
            .with_replays(replays);

        if let Some(reason) = policy.observe(now, counts) {
            println!(
                "{second:>4} s: rotate after {} MB: {reason}",
                policy.key_bytes() / 1_000_000
            );
            // Rekey your channel here, and say so once it has the new key.
            policy.rotated(now);
        }
    }
}
