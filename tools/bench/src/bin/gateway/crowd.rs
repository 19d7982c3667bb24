//! A whole fleet comes up.

use std::net::UdpSocket;
use std::time::Instant;

use bench::Figures;
use tokio::task::JoinSet;

use crate::devices::{Enrolment, runtime};
use crate::site::Gateway;

const DEVICES: usize = 100_000;
/// A device that is up goes to sleep, which frees its socket and leaves its session at the gateway.
const AWAKE: usize = 100;

pub fn coming_up(figures: &mut Figures) {
    let (enrolment, service) = (Enrolment::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let service = format!("udp.service = '{}'", service.local_addr().unwrap());
    let keys = enrolment.keys(DEVICES);
    let [(few, _), (all, bytes)] = [DEVICES / 10, DEVICES].map(|count| {
        let gateway = Gateway::start(&enrolment, &service);
        let (empty, start) = (gateway.resident_bytes(), Instant::now());
        runtime().block_on(async {
            let mut awake = JoinSet::new();
            for (n, keys) in keys[..count].iter().enumerate() {
                if awake.len() == AWAKE {
                    awake.join_next().await.unwrap().unwrap();
                }
                awake.spawn(enrolment.device(n, keys.clone(), gateway.address).come_up());
            }
            awake.join_all().await;
        });
        let seconds = start.elapsed().as_secs_f64();
        assert_eq!(gateway.metric("sessions"), count as u64);
        (seconds, (gateway.resident_bytes() - empty) / count as f64)
    });
    figures.set("up_100k_s", all);
    figures.set("bytes_per_device", bytes.round());
    figures.set("tenfold_devices_ratio", all / few);
}
