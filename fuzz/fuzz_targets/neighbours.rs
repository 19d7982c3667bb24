//! Every neighbour reported stands on one line of the table, and is a single host.
#![no_main]

libfuzzer_sys::fuzz_target!(|table: &str| {
    let lower = table.to_ascii_lowercase();
    for station in fa_kyber::discovery::neighbours(table, "eth0") {
        let words = [
            station.ip().to_string(),
            station.mac().to_string(),
            "eth0".into(),
        ];
        assert!(
            lower
                .lines()
                .any(|line| words.iter().all(|word| line.contains(word)))
        );
        assert!(station.mac().octets()[0] & 1 == 0 && !station.ip().is_multicast());
    }
});
