//! Snapshots of a link in any state, damaged with or without a valid tag, and the life of the
//! session that comes out of them.
//!
//! An input is two bytes of setup, the sleep, whether to retag, a count of edits, the edits, and
//! then steps, of which the first half come before the sleep.
#![no_main]

use std::time::Duration;

use pqlink_fuzz::Pair;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[first, second, sleep, retag, count, ref rest @ ..] = input else {
        return;
    };
    let Some((edits, steps)) = rest.split_at_checked(3 * usize::from(count % 16)) else {
        return;
    };
    let steps = steps.as_chunks().0;
    let (before, after) = steps.split_at(steps.len().div_ceil(2));

    let mut pair = Pair::new([first, second]);
    pair.step([0, 40, 0, 0, 0]);
    before.iter().take(12).for_each(|&step| pair.step(step));
    let sleep = Duration::from_millis(u64::from(sleep).pow(2) * 8);
    let misled = pair.damage_snapshot(sleep, edits.as_chunks().0, retag & 1 != 0);
    after.iter().take(12).for_each(|&step| pair.step(step));
    pair.recover(Duration::from_secs(if misled { 600 } else { 180 }));
});
