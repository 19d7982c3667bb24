//! Whatever a block with a right checksum holds, the resumed policy keeps its limits.
#![no_main]

use core::time::Duration;

use fa_kyber::{Config, Counts, Instant, Policy};

const CONFIG: Config = Config::BATTERY_SENSOR.with_warm_up(2);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&[s0, s1, bytes, errors], changes)) = data.split_first_chunk() else {
        return;
    };
    let (mut policy, mut block) = (Policy::new(CONFIG), [0; Policy::SAVED_LEN]);
    policy.rotated(Instant::ZERO);
    policy.suspend(Instant::ZERO, &mut block);
    for (byte, change) in block[4..].iter_mut().zip(changes) {
        *byte ^= change;
    }
    let fnv = |sum: u32, byte: &u8| (sum ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    let sum = block[4..].iter().fold(0x811c_9dc5, fnv);
    block[..4].copy_from_slice(&sum.to_le_bytes());

    let slept = (s0 > 0).then(|| Duration::from_millis(u64::from(s0) << (s1 % 57)));
    if policy.resume(Instant::ZERO, &block, slept).is_err() {
        return;
    }
    let mut by_volume = policy.clone();
    assert!(by_volume.count_bytes(Instant::ZERO, CONFIG.max_volume()));

    let counts = Counts::new()
        .with_key_bytes(bytes.into())
        .with_bad_tags(errors.into());
    for minute in 0..10 {
        let now = Instant::from_millis(minute * 60_000);
        if policy.count(now, counts).is_none() {
            let deadline = policy.next_deadline().unwrap();
            assert!(now < deadline && deadline <= Instant::ZERO + CONFIG.max_age());
        }
    }
    assert!(policy.poll(Instant::ZERO + CONFIG.max_age()).is_some());
});
