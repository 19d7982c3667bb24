//! `pqlink entropy serve`, `fetch` and `certs`. DTLS, and the clients that others wrote, are in
//! `cargo xtask check service`.
#![cfg(unix)]

mod client;
mod coap;
mod fetch;
mod files;
mod https;
#[allow(dead_code)]
#[path = "../fleet/site.rs"]
mod site;
mod source;

use std::time::{Duration, Instant};

use self::site::{PATIENCE, Running, Site};

const HTTPS: &str = "entropy serve --https 127.0.0.1:0 --cert cert.pem --key key.pem";
/// So that a busy machine is not taken for a stalled source.
const PATIENT: &str = "--stall-ms 120000";
const SERVER: &str = "--id 00000000000000a1 --peer-id 00000000000000b2 --psk-file psk";
const DEVICE: &str = "--id 00000000000000b2 --peer-id 00000000000000a1 --psk-file psk";

/// With certificates and a pre-shared key.
fn site() -> Site {
    let site = Site::new();
    site.ok("entropy certs .");
    site.ok("keygen psk");
    site
}

/// Returns the first address that it listens on.
fn start(site: &Site, words: &str) -> (Running, String) {
    let running = site.start(words);
    let address = running.expect("listening on ");
    (running, address)
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(20));
    }
}
