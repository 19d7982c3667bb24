//! As `link`, but one node also uses its real keys to seal wrong handshake packets, credentials,
//! control records, epochs and counters. Each step has a byte before it that says which kind it is.
#![no_main]

use std::time::Duration;

use pqlink_fuzz::Pair;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&setup, steps)) = input.split_first_chunk() else {
        return;
    };
    let mut pair = Pair::new(setup);
    for &[kind, ref step @ ..] in steps.as_chunks::<6>().0.iter().take(48) {
        match kind & 1 {
            0 => pair.step(*step),
            _ => pair.lie(*step),
        }
    }
    // A peer can spoil its own session, but only until the key's hard age.
    pair.recover(Duration::from_secs(600));
});
