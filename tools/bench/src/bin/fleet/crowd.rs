//! Whole fleets on the virtual network.

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use bench::Figures;
use hybrid_kem::sim::{self, Datagram, Faults, Network};
use hybrid_kem::{Address, Instant};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::fleet::{Fleet, GATEWAY, MTU, RECORD, id};
use crate::gateway::{Host, Timed};

const PATH: Faults = Faults::new()
    .with_latency(Duration::from_millis(20))
    .with_jitter(Duration::from_millis(10));

/// Each device sends a reading every ten seconds, in one of this many steps.
const STEPS: usize = 1000;
const STEP: Duration = Duration::from_millis(10);

/// Device `n` is node `n` of the network, and the gateway comes after them.
pub struct Crowd {
    pub network: Network<Host>,
    pub size: usize,
}

/// The first half of the devices are behind one IPv4 address.
pub fn address(device: usize, size: usize) -> Address {
    match device < size / 2 {
        true => SocketAddr::from((Ipv4Addr::new(192, 0, 2, 1), 1024 + device as u16)).into(),
        false => sim::address(device as u32 + 1),
    }
}

impl Crowd {
    /// Every device dials in the first millisecond.
    pub fn new(fleet: &Fleet, size: usize, system_calls: Duration) -> Self {
        let mut network = Network::new(1);
        network.set_faults(PATH);
        for n in 0..size {
            let device = fleet.device(n, sim::address(0));
            network.add(address(n, size), Host::Device(device.into()));
        }
        let gateway = Timed::new(fleet, system_calls);
        network.add(sim::address(0), Host::Gateway(gateway.into()));
        Self { network, size }
    }

    pub fn gateway<T>(&mut self, lend: impl FnOnce(&mut Timed, Instant) -> T) -> T {
        self.network
            .with_node(self.size, |host, now| lend(host.gateway(), now))
    }

    /// Runs until both ends of every link are up, and returns the seconds by which each was.
    pub fn connect(&mut self) -> Vec<f64> {
        let (mut waiting, mut times): (Vec<_>, _) = ((0..self.size).collect(), Vec::new());
        while !waiting.is_empty() {
            self.network.run_for(Duration::from_millis(100));
            let seconds = self.network.now().as_millis() as f64 / 1e3;
            assert!(seconds < 3600.0, "{} never came up", waiting.len());
            waiting.retain(|&n| {
                !matches!(self.network.node(n), Host::Device(it) if it.session(GATEWAY).is_some())
            });
            times.resize(self.size - waiting.len(), seconds);
        }
        let size = self.size;
        self.gateway(|it, _| assert!((0..size).all(|n| it.endpoint.session(id(n)).is_some())));
        times
    }

    /// Lets one step pass, in which the devices whose turn it is send a plain record.
    fn send_readings(&mut self, step: usize) {
        for device in (step % STEPS..self.size).step_by(STEPS) {
            _ = self.network.send(device, GATEWAY, &RECORD[..32]);
        }
        self.network.run_for(STEP);
    }

    /// Goes on sending until every device has a session at the gateway. Returns the seconds by
    /// which each had.
    fn send_until_all_are_back(&mut self) -> Vec<f64> {
        let (start, mut times) = (self.network.now(), Vec::new());
        let (mut waiting, mut steps): (Vec<_>, _) = ((0..self.size).map(id).collect(), 0..);
        while !waiting.is_empty() {
            for step in steps.by_ref().take(10) {
                self.send_readings(step);
            }
            self.gateway(|it, _| waiting.retain(|&id| it.endpoint.session(id).is_none()));
            let seconds = (self.network.now() - start).as_secs_f64();
            assert!(seconds < 3600.0, "{} never came back", waiting.len());
            times.resize(self.size - waiting.len(), seconds);
        }
        times
    }
}

/// A fleet that has come up, and whose gateway is then killed and restarted.
pub fn reconnect(fleet: &Fleet, system_calls: Duration, figures: &mut Figures) -> Crowd {
    let mut crowd = Crowd::new(fleet, fleet.size(), system_calls);
    crowd.network.set_faults(PATH.with_loss(0.05));
    let times = crowd.connect();
    figures.set("connect_10k_s", times[times.len() - 1]);

    (0..6 * STEPS).for_each(|step| crowd.send_readings(step));
    let restarted = Host::Gateway(Timed::new(fleet, system_calls).into());
    crowd.network.reboot(crowd.size, restarted);
    let times = crowd.send_until_all_are_back();
    figures.set("reconnect_10k_s", times[times.len() - 1]);
    figures.set("reconnect_10k_median_s", times[times.len() / 2]);
    figures.set("reconnect_10k_p99_s", times[times.len() * 99 / 100]);
    let busy = crowd.gateway(|it, _| it.busy);
    figures.set("reconnect_10k_cpu_s", busy.as_secs_f64());

    crowd.network.run_for(Duration::from_secs(180));
    let bytes = crowd.gateway(|it, _| {
        assert_eq!(it.endpoint.handshakes(), 0);
        it.heap as usize + size_of_val(&it.endpoint)
    });
    figures.set("bytes_per_peer", bytes.div_ceil(crowd.size) as f64);
    crowd
}

/// 100 devices each send ten records a second for two minutes, and nine junk datagrams arrive for
/// each record. The attacker has seen everything, the handshakes included.
pub fn flood(fleet: &Fleet, system_calls: Duration, figures: &mut Figures) {
    const DEVICES: usize = 100;
    const SECONDS: usize = 120;
    let mut crowd = Crowd::new(fleet, DEVICES, system_calls);
    let heard = Rc::new(RefCell::new(Vec::<Datagram>::new()));
    let tap = heard.clone();
    crowd.network.set_tap(move |datagram| {
        if datagram.to == sim::address(0) {
            tap.borrow_mut().push(datagram.clone());
        }
        vec![Duration::ZERO]
    });
    crowd.connect();
    let handshakes = heard.take();

    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let (mut sent, mut heaps) = (0, Vec::new());
    for _ in 0..SECONDS {
        let mut peak = 0;
        // Only the second before is replayed, so that no copy overtakes its original.
        crowd.network.run_for(Duration::from_millis(40));
        let records = heard.take();
        for step in 0..960 {
            let device = step % DEVICES;
            crowd.network.send(device, GATEWAY, &RECORD).unwrap();
            sent += 1;
            for kind in 0..9 {
                let (from, bytes) = junk(kind, &handshakes, &records, &mut rng);
                crowd.network.inject(from, sim::address(0), &bytes);
            }
            crowd.network.run_for(Duration::from_millis(1));
            peak = peak.max(crowd.gateway(|it, _| it.heap));
        }
        heaps.push(peak);
    }
    crowd.network.run_for(Duration::from_secs(1));
    let delivered = crowd.gateway(|it, _| it.endpoint.stats().records_received);
    figures.set("junk_lost_records", f64::from(sent) - delivered as f64);
    let [first, second] = [&heaps[..SECONDS / 2], &heaps[SECONDS / 2..]]
        .map(|minute| minute.iter().copied().max().unwrap() as f64);
    figures.set("junk_heap_first_minute_bytes", first);
    figures.set("junk_heap_second_minute_bytes", second);
}

fn junk(
    kind: usize,
    handshakes: &[Datagram],
    records: &[Datagram],
    rng: &mut impl Rng,
) -> (Address, Vec<u8>) {
    let pool = match kind.is_multiple_of(2) || records.is_empty() {
        true => handshakes,
        false => records,
    };
    let Datagram {
        mut from,
        mut bytes,
        ..
    } = pool[rng.next_u32() as usize % pool.len()].clone();
    match kind / 2 {
        0 => {}
        1 => from = sim::address(rng.next_u32()),
        // In a record this is the counter, so that the forgery reaches the cipher.
        2 => bytes[8] ^= 0x40,
        3 => *bytes.last_mut().unwrap() ^= 1,
        _ => {
            bytes.resize(rng.next_u32() as usize % MTU, 0);
            rng.fill_bytes(&mut bytes);
        }
    }
    (from, bytes)
}
