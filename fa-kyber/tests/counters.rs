//! Counters of every habit give the true differences.

use fa_kyber::Counter;
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

#[test]
fn a_wrapping_counter_of_any_width_loses_nothing() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    for bits in [1, 10, 32, 48, 64] {
        let (mut counter, mut total) = (Counter::wrapping(bits), rng.next_u64());
        assert_eq!(counter.delta(total), 0);
        for _ in 0..1000 {
            let step = rng.next_u64() >> (64 - bits);
            total = total.wrapping_add(step);
            assert_eq!(counter.delta(total), step);
            assert!(!counter.is_saturated());
        }
    }
}

#[test]
fn a_clear_on_read_counter_is_never_subtracted() {
    let mut counter = Counter::clear_on_read(10);
    let seen = [7, 7, 1023, 3].map(|reading| (counter.delta(reading), counter.is_saturated()));
    assert_eq!(seen, [(7, false), (7, false), (1023, true), (3, false)]);
}

#[test]
fn a_reset_is_not_taken_for_a_wrap() {
    let mut counter = Counter::resetting();
    assert_eq!(
        [500, 800, 20, 50].map(|reading| counter.delta(reading)),
        [0, 300, 20, 30]
    );
}

#[test]
fn a_stuck_total_says_so() {
    let mut counter = Counter::saturating(8);
    let seen = [250, 255, 255, 4].map(|reading| (counter.delta(reading), counter.is_saturated()));
    assert_eq!(seen, [(0, false), (5, true), (0, true), (4, false)]);
}

#[cfg(feature = "std")]
#[test]
fn sysfs_gives_differences_and_a_failed_read_loses_nothing() {
    use fa_kyber::{CounterSource, Counts, linux::Sysfs};

    let directory = tempfile::tempdir().unwrap();
    let write = |values: [&str; 4]| {
        for (file, value) in ["rx_bytes", "tx_bytes", "rx_crc_errors", "rx_length_errors"]
            .iter()
            .zip(values)
        {
            std::fs::write(directory.path().join(file), format!("{value}\n")).unwrap();
        }
    };
    write(["9000000000", "100", "5", "1"]);
    let mut source = Sysfs::open_directory(directory.path()).unwrap();
    write(["9000000400", "150", "7", "?"]);
    assert!(
        source
            .read()
            .unwrap_err()
            .to_string()
            .contains("rx_length_errors")
    );
    write(["9000000500", "160", "7", "4"]);
    let wanted = Counts::new()
        .with_wire_bytes(560)
        .with_crc_errors(2)
        .with_length_errors(3);
    assert_eq!(source.read().unwrap(), wanted);
    write(["30", "10", "0", "0"]);
    assert_eq!(source.read().unwrap(), Counts::new().with_wire_bytes(40));

    for name in ["", "..", "lo/../lo"] {
        assert_eq!(
            Sysfs::open(name).unwrap_err().kind(),
            std::io::ErrorKind::InvalidInput
        );
    }
}

#[cfg(all(feature = "std", target_os = "linux"))]
#[test]
fn the_real_loopback_interface_counts_a_datagram() {
    use fa_kyber::{CounterSource, linux};

    let mut source = linux::Sysfs::open("lo").unwrap();
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    socket
        .send_to(&[0; 1000], socket.local_addr().unwrap())
        .unwrap();
    assert!(source.read().unwrap().wire_bytes() >= 2000);
    assert_eq!(linux::neighbours("lo").unwrap(), []);
}
