//! Under any settings, counts and clock, the policy keeps its limits, its cap and its deadlines.
#![no_main]

use core::time::Duration;

use fa_kyber::{Config, Counts, Instant, Policy, Reason};

/// Two bytes as a number of any size.
fn number([mantissa, shift]: [u8; 2]) -> u64 {
    u64::from(mantissa) << (shift % 57)
}

fn config(bytes: &[u8; 24]) -> Config {
    let preset =
        [Config::DEFAULT, Config::BATTERY_SENSOR, Config::GATEWAY][usize::from(bytes[0] % 3)];
    let float = |at: usize| f32::from_bits(u32::from_be_bytes([bytes[at], bytes[at + 1], 0, 0]));
    let span = |at: usize| Duration::from_millis(u64::from(bytes[at]).pow(3));
    if bytes[0] < 128 {
        return preset.with_warm_up(2);
    }
    preset
        .with_alpha(float(1))
        .with_beta(float(3))
        .with_gamma(float(5))
        .with_capacity(float(7))
        .with_sensitivity(float(9))
        .with_error_floor(float(11))
        .with_stressed_age(span(13))
        .with_sample_interval(span(14))
        .with_recovery(span(15))
        .with_relearn(span(16))
        .with_recalibration(span(17))
        .with_warm_up(bytes[18].into())
        .with_min_window(u16::from(bytes[19]).pow(2))
        .with_max_window(u16::from(bytes[20]).pow(2))
        .with_persistence(bytes[21])
        .with_jitter_percent(bytes[22])
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((settings, steps)) = data.split_first_chunk() else {
        return;
    };
    let config = config(settings);
    let max_age = config.max_age().as_millis() as u64;
    let mut policy = Policy::new(config).with_seed(settings[23].into());
    let (mut now, mut born, mut bytes, mut early_from) = (0u64, 0, 0u64, 0);
    let mut reading = 0;
    policy.rotated(Instant::from_millis(0));

    for &[call, t0, t1, b0, b1, w0, w1, e0, e1] in steps.as_chunks().0 {
        let elapsed = number([t0, t1 % 32]);
        // `now` is the time that should count, in which a step back is none.
        if call == 255 && reading >= 1000 {
            reading = 0;
        } else {
            (now, reading) = (now + elapsed, reading + elapsed);
        }
        let at = Instant::from_millis(reading);
        let counts = Counts::new()
            .with_key_bytes(number([b0, b1]))
            .with_wire_bytes(number([w0, w1]));
        let counts = match call >> 2 & 3 {
            0 => counts.with_crc_errors(number([e0, e1])),
            1 => counts
                .with_length_errors(number([e0, e1]))
                .with_saturated(true),
            2 => counts.with_replays(number([e0, e1])),
            _ => counts.with_bad_tags(number([e0, e1])),
        };
        bytes = bytes.saturating_add(counts.key_bytes());
        let due = match call & 3 {
            0 => policy.observe(at, counts).is_some(),
            1 => policy.count(at, counts).is_some(),
            _ => policy.count_bytes(at, counts.key_bytes()),
        };
        assert!(due || bytes < config.max_volume());

        if let Some(reason) = policy.poll(at) {
            if matches!(reason, Reason::Anomaly(_) | Reason::Congestion) {
                assert!(now >= early_from, "early rotations came too close together");
                early_from = now + config.stressed_age().as_millis() as u64;
            }
            policy.rotated(at);
            (born, bytes) = (now, 0);
        } else {
            assert!(!due && now - born < max_age);
            let deadline = policy.next_deadline().unwrap().as_millis() - reading + now;
            assert!(now < deadline && deadline <= born + max_age);
        }
    }
});
