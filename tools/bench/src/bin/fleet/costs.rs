//! What one datagram costs the gateway.

use std::hint::black_box;
use std::time::Duration;

use bench::Figures;
use cpu_time::ThreadTime;
use hybrid_kem::sim::{self, Node};
use hybrid_kem::wire::Packet;
use hybrid_kem::{Address, DropReason, Instant};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::crowd::{Crowd, address};
use crate::fleet::{CIPHERS, Fleet, GATEWAY, Gateway, MTU, RECORD, id};

const ROUNDS: usize = 25;

type Batch = Vec<(Address, Vec<u8>)>;

fn ten(fleet: &Fleet) -> Crowd {
    let mut crowd = Crowd::new(fleet, 10, Duration::ZERO);
    crowd.connect();
    crowd
}

/// Devices that use this cipher, drawn at random.
fn draw(crowd: &Crowd, cipher: usize, count: usize, rng: &mut impl Rng) -> Vec<usize> {
    let pairs = crowd.size / 2;
    (0..count)
        .map(|_| rng.next_u32() as usize % pairs * 2 + cipher)
        .collect()
}

fn seal(crowd: &mut Crowd, devices: &[usize]) -> Batch {
    let size = crowd.size;
    let seal = |&n| {
        let mut bytes = vec![0; MTU];
        let _sealed = crowd.network.with_node(n, |host, now| {
            let sealed = host.device().seal(now, GATEWAY, &RECORD, &mut bytes);
            sealed.unwrap()
        });
        (address(n, size), bytes)
    };
    devices.iter().map(seal).collect()
}

/// Nanoseconds for each datagram, with any reply that it draws. Each must meet the same fate.
fn handle(crowd: &mut Crowd, mut batch: Batch, fate: Result<bool, DropReason>) -> f64 {
    crowd.gateway(|gateway, now| {
        let (gateway, mut reply) = (&mut gateway.endpoint, [0; MTU]);
        let start = ThreadTime::now();
        for (from, bytes) in &mut batch {
            let outcome = gateway.handle_datagram(now, *from, bytes);
            assert_eq!(outcome.map(|data| data.is_some()), fate);
            if fate == Ok(false) {
                black_box(gateway.poll_transmit(now, &mut reply).unwrap());
            }
        }
        start.elapsed().as_nanos() as f64 / batch.len() as f64
    })
}

/// A record in and a record out, among 10,000 peers and among 10.
pub fn records(fleet: &Fleet, large: &mut Crowd, figures: &mut Figures) {
    let (mut small, mut rng) = (ten(fleet), ChaCha8Rng::seed_from_u64(3));
    let mut worst: f64 = 0.0;
    for (cipher, name) in CIPHERS.into_iter().enumerate() {
        let mut least = [[f64::INFINITY; 2]; 2];
        for _ in 0..ROUNDS {
            for (crowd, [opening, sealing]) in [&mut small, large].into_iter().zip(&mut least) {
                let senders = draw(crowd, cipher, 10_000, &mut rng);
                let batch = seal(crowd, &senders);
                *opening = opening.min(handle(crowd, batch, Ok(true)));
                let receivers = draw(crowd, cipher, 10_000, &mut rng);
                *sealing = sealing.min(crowd.gateway(|gateway, now| {
                    let (start, mut out) = (ThreadTime::now(), [0; MTU]);
                    for &n in &receivers {
                        let sealed = gateway.endpoint.seal(now, id(n), &RECORD, &mut out);
                        black_box((sealed.unwrap().len, &out));
                    }
                    start.elapsed().as_nanos() as f64 / receivers.len() as f64
                }));
            }
        }
        for (step, verb) in ["open", "seal"].into_iter().enumerate() {
            figures.set(format!("{verb}_{name}_among_10_ns"), least[0][step]);
            figures.set(format!("{verb}_{name}_among_10k_ns"), least[1][step]);
            worst = worst.max(least[1][step] / least[0][step]);
        }
    }
    figures.set("record_10k_vs_10", worst);
}

/// Runs a newcomer's handshake, and returns what it sent, up to the first datagram that `withhold`
/// picks. The gateway never sees that one.
fn interrupt(
    fleet: &Fleet,
    gateway: &mut Gateway,
    now: Instant,
    device: usize,
    withhold: impl Fn(&Packet<'_>) -> bool,
) -> Batch {
    let (from, to) = (sim::address(device as u32 + 1), sim::address(0));
    let mut rng = ChaCha8Rng::seed_from_u64(device as u64);
    let (mut device, mut bytes, mut sent) = (fleet.device(device, to), [0; MTU], Vec::new());
    for _ in 0..10 {
        device.advance(now, &mut rng);
        while let Some(datagram) = device.transmit(now, &mut bytes) {
            let datagram = &mut bytes[..datagram.len];
            sent.push((from, datagram.to_vec()));
            if withhold(&Packet::parse(datagram).unwrap()) {
                return sent;
            }
            gateway.handle_datagram(now, from, datagram).unwrap();
        }
        gateway.advance(now, &mut rng);
        while let Some(datagram) = gateway.transmit(now, &mut bytes) {
            device.receive(now, to, &mut bytes[..datagram.len]);
        }
    }
    panic!("the handshake never sent that datagram");
}

/// Every kind of datagram that someone who sees the traffic, but has no key, can make.
pub fn forgeries(fleet: &Fleet, figures: &mut Figures) {
    let (mut crowd, mut rng) = (ten(fleet), ChaCha8Rng::seed_from_u64(4));
    let mut worst: f64 = 0.0;
    for (cipher, name) in CIPHERS.into_iter().enumerate() {
        let mut last = |device, withhold: fn(&Packet<'_>) -> bool| {
            let run = |it: &mut crate::gateway::Timed, now| {
                interrupt(fleet, &mut it.endpoint, now, device + cipher, withhold)
            };
            crowd.gateway(run).pop().unwrap()
        };
        let hello = last(10, |it| matches!(it, Packet::Hello(_)));
        let open = last(12, |it| matches!(it, Packet::Open(_)));
        let fragment = last(
            14,
            |it| matches!(it, Packet::Fragment(it) if it.number == 3),
        );
        let mut first_record = last(16, |it| matches!(it, Packet::Record(_)));
        first_record.1.resize(MTU, 0);
        let old = seal(&mut crowd, &[cipher]).remove(0);
        handle(&mut crowd, vec![old.clone()], Ok(true));
        let flip = |(from, bytes): &(Address, Vec<u8>), at: usize| {
            let mut bytes = bytes.clone();
            let at = at.min(bytes.len() - 1);
            bytes[at] ^= 0x40;
            (*from, bytes)
        };
        let kinds = [
            ("hello", flip(&hello, MTU), Err(DropReason::WrongKey)),
            ("replayed_hello", hello, Ok(false)),
            ("open", flip(&open, MTU), Err(DropReason::BadCookie)),
            ("fragment", flip(&fragment, MTU), Err(DropReason::BadTag)),
            ("first_record", first_record, Err(DropReason::BadTag)),
            ("record", flip(&old, 8), Err(DropReason::BadTag)),
            ("session", flip(&old, 4), Err(DropReason::UnknownSession)),
            ("replayed_record", old, Err(DropReason::Replayed)),
        ];
        let (mut good, mut least) = (f64::INFINITY, vec![f64::INFINITY; kinds.len()]);
        for _ in 0..ROUNDS {
            for ((_, datagram, fate), least) in kinds.iter().zip(&mut least) {
                *least = least.min(handle(&mut crowd, vec![datagram.clone(); 200], *fate));
            }
            let senders = draw(&crowd, cipher, 200, &mut rng);
            let batch = seal(&mut crowd, &senders);
            good = good.min(handle(&mut crowd, batch, Ok(true)));
        }
        for ((kind, ..), cost) in kinds.iter().zip(least) {
            figures.set(format!("junk_{kind}_vs_{name}"), cost / good);
            worst = worst.max(cost / good);
        }
    }
    figures.set("junk_vs_record", worst);
}
