//! Two honest nodes under a fuzzed network, clock and hardware, with sleeps and reboots. An input
//! is two bytes of setup and then steps.
#![no_main]

use std::time::Duration;

use pqlink_fuzz::Pair;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&setup, steps)) = input.split_first_chunk() else {
        return;
    };
    let mut pair = Pair::new(setup);
    for &step in steps.as_chunks().0.iter().take(48) {
        pair.step(step);
    }
    pair.recover(Duration::from_secs(180));
});
