//! Plain uplinks to a UDP service, beside a relay that does no cryptography.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use bench::{Figures, median};

use crate::devices::{Enrolment, GATEWAY, runtime};
use crate::site::Gateway;

const DEVICES: usize = 1000;
const ROUNDS: usize = 7;
const RECORDS: usize = 200 * DEVICES;
/// Few enough that no socket's buffer overflows.
const IN_FLIGHT: usize = 128;

fn socket() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").unwrap()
}

/// A thread with one system call to receive each datagram, and one to send it on.
fn relay(service: SocketAddr) -> SocketAddr {
    let (outer, inner) = (socket(), socket());
    let address = outer.local_addr().unwrap();
    inner.connect(service).unwrap();
    std::thread::spawn(move || {
        let mut datagram = [0; 2048];
        while let Ok((len, _)) = outer.recv_from(&mut datagram) {
            inner.send(&datagram[..len]).unwrap();
        }
    });
    address
}

pub fn against_a_relay(figures: &mut Figures) {
    let (enrolment, service, runtime) = (Enrolment::new(), socket(), runtime());
    let address = service.local_addr().unwrap();
    let gateway = Gateway::start(&enrolment, &format!("udp.service = '{address}'"));
    let mut devices = runtime.block_on(enrolment.connect(DEVICES, gateway.address));
    let (relay, mut datagram) = (relay(address), [0; 2048]);
    // The statuses.
    service
        .set_read_timeout(Some(Duration::from_secs(2)))
        .unwrap();
    while service.recv(&mut datagram).is_ok() {}

    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        // Sealed beforehand, so that the sender does the same work for both.
        let records = Vec::from_iter((0..RECORDS).map(|n| {
            let driver = &mut devices[n % DEVICES].driver;
            let now = driver.now();
            let sealed = driver
                .endpoint_mut()
                .seal(now, GATEWAY, &[0x5a; 64], &mut datagram);
            datagram[..sealed.unwrap().len].to_vec()
        }));
        for (to, rates) in [gateway.address, relay].into_iter().zip(&mut rates) {
            let start = Instant::now();
            for n in 0..RECORDS + IN_FLIGHT {
                if n >= IN_FLIGHT {
                    service.recv(&mut datagram).expect("no record is lost");
                }
                if let Some(record) = records.get(n) {
                    devices[n % DEVICES].socket.send_to(record, to).unwrap();
                }
            }
            rates.push(RECORDS as f64 / start.elapsed().as_secs_f64());
        }
    }
    let ratios = rates[0]
        .iter()
        .zip(&rates[1])
        .map(|(ours, theirs)| ours / theirs);
    figures.set("records_vs_relay", median(ratios.collect()));
    figures.set("records_per_s", median(rates[0].clone()).round());
}
