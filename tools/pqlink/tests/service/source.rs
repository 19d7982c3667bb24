//! Sources that stall, end, come back and go bad.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::client::Https;
use crate::site::{Running, Site};
use crate::{HTTPS, PATIENT, eventually, site, start};

/// A server on a named pipe, and all that has been written to that.
struct Piped {
    site: Site,
    server: Running,
    client: Https,
    pipe: Option<File>,
    written: Vec<u8>,
}

impl Piped {
    fn start(mode: &str) -> Self {
        let site = site();
        assert!(site.command("mkfifo", "pipe").status().unwrap().success());
        let options = format!("--timeout 120 --stall-ms 300 --source pipe --mode {mode}");
        let (server, address) = start(&site, &format!("{HTTPS} {options}"));
        Self {
            client: Https::connect(&site, &address),
            site,
            server,
            pipe: None,
            written: Vec::new(),
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        // Also opened for reading, so that this waits for nobody.
        let open = || File::options().read(true).write(true).clone();
        let pipe = (self.pipe).get_or_insert_with(|| open().open(self.site.path("pipe")).unwrap());
        pipe.write_all(bytes).unwrap();
        self.written.extend(bytes);
    }

    fn feed(&mut self, len: usize) {
        let mut noise = vec![0; len];
        ChaCha8Rng::seed_from_u64(self.written.len() as u64).fill_bytes(&mut noise);
        self.write(&noise);
    }

    /// Feeds the source until the server answers.
    fn draw(&mut self) -> Vec<u8> {
        eventually(|| {
            self.feed(1024);
            let response = self.client.get("/entropy/64");
            (response.status == 200).then_some(response.body)
        })
    }

    fn assert_unavailable(&mut self) {
        let refusal = self.client.get("/entropy/1");
        assert!(refusal.status == 503 && refusal.head.contains("retry-after: 1\r\n"));
        let (health, number) = ("/health", "/random_number/1");
        let (health, number) = (self.client.get(health), self.client.get(number));
        assert_eq!((health.status, number.status), (503, 503));
        assert!(health.json()["status"] == "unavailable" && number.json()["return"] == 1);
        assert_eq!(self.client.get("/.well-known/core").status, 200);
    }
}

#[test]
fn the_direct_path_serves_the_sources_own_bytes_in_order() {
    for (mode, direct) in [("direct", true), ("mixed", false)] {
        let (mut piped, mut served_up_to) = (Piped::start(mode), 1024);
        for _ in 0..10 {
            let bytes = piped.draw();
            let found = piped.written.windows(64).position(|it| it == bytes);
            assert_eq!(found.is_some(), direct);
            assert!(found.is_none_or(|at| at >= served_up_to));
            served_up_to = found.unwrap_or(0) + 64;
        }
    }
}

fn stall_end_and_return(mode: &str) {
    let mut piped = Piped::start(mode);
    piped.assert_unavailable();
    piped.server.expect("nothing is served");
    for writer_leaves in [false, true] {
        piped.draw();
        // These lie in the pipe, and have gone stale by the next request.
        piped.feed(16_384);
        piped.pipe.take_if(|_| writer_leaves);
        std::thread::sleep(Duration::from_millis(1100));
        piped.assert_unavailable();
    }
    piped.draw();
    piped.server.expect("the source is back");
}

#[test]
fn the_direct_path_serves_nothing_stale() {
    stall_end_and_return("direct");
}

#[test]
fn the_mixed_path_serves_nothing_stale() {
    stall_end_and_return("mixed");
}

#[test]
fn a_file_that_takes_the_pipes_place_is_not_served() {
    let mut piped = Piped::start("direct");
    piped.draw();
    let mut noise = vec![0; 1 << 20];
    ChaCha8Rng::seed_from_u64(1).fill_bytes(&mut noise);
    std::fs::remove_file(piped.site.path("pipe")).unwrap();
    std::fs::write(piped.site.path("pipe"), noise).unwrap();
    piped.pipe = None;
    std::thread::sleep(Duration::from_millis(1100));
    piped.assert_unavailable();
}

#[test]
fn a_source_that_fails_its_tests_is_shut_out_for_good() {
    for mode in ["direct", "mixed"] {
        let mut piped = Piped::start(mode);
        piped.draw();
        eventually(|| {
            piped.write(&[0x55; 256]);
            let response = piped.client.get("/entropy/64");
            assert_ne!(response.body, [0x55; 64]);
            let text = String::from_utf8_lossy(&response.body);
            text.contains("the noise source failed the").then_some(())
        });
        piped.server.expect("the noise source failed the");
        piped.feed(8192);
        piped.assert_unavailable();
    }
}

#[test]
fn devices_are_judged_by_what_they_deliver() {
    let site = site();
    for (device, status) in [("urandom", 200), ("zero", 503), ("null", 503)] {
        let options = format!("{PATIENT} --timeout 120 --source /dev/{device}");
        let (_server, address) = start(&site, &format!("{HTTPS} {options}"));
        let response = Https::connect(&site, &address).get("/entropy/8");
        assert_eq!(response.status, status);
    }
    site.refuses(&format!("{HTTPS} --source psk"), "could be served twice");
    site.refuses(&format!("{HTTPS} --source absent"), "cannot use absent");
    site.refuses(&format!("{HTTPS} --claim 9"), "0.118 to 8");
}
