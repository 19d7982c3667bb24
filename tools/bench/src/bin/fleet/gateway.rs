//! A gateway on the virtual network whose work takes the CPU time that it really took.
//!
//! It has one core for everything. Datagrams wait in a socket buffer that overflows, and replies
//! leave when the work before them is done.

use std::collections::VecDeque;
use std::time::Duration;

use cpu_time::ThreadTime;
use hybrid_kem::sim::Node;
use hybrid_kem::{Address, Event, Instant, NodeId, Received, SendError, Transmit};
use rand_core::CryptoRng;

use crate::fleet::{Device, Fleet, Gateway, MTU};

/// About what the 4 MiB that the tokio adapter asks for holds on Linux.
const SOCKET_BUFFER: usize = 2048;
/// The datagrams read between two KEM or signature operations: one batch of the adapter's.
const BATCH: usize = 16;

pub struct Timed {
    pub endpoint: Gateway,
    /// The bytes that the endpoint holds on the heap.
    pub heap: i64,
    pub busy: Duration,
    system_calls: Duration,
    /// When the core has finished what it has begun.
    free_at: Duration,
    inbox: VecDeque<(Address, Vec<u8>)>,
    outbox: VecDeque<(Duration, Transmit, [u8; MTU])>,
}

fn instant(time: Duration) -> Instant {
    Instant::from_millis(time.as_micros().div_ceil(1000) as u64)
}

/// What `call` returns, and the bytes that it allocated less those that it freed.
fn counted<T>(call: impl FnOnce() -> T) -> (T, i64) {
    let mut result = None;
    let heap = allocation_counter::measure(|| result = Some(call()));
    (result.expect("the call has run"), heap.bytes_current)
}

impl Timed {
    pub fn new(fleet: &Fleet, system_calls: Duration) -> Self {
        let (endpoint, heap) = counted(|| fleet.gateway());
        Self {
            endpoint,
            heap,
            busy: Duration::ZERO,
            system_calls,
            free_at: Duration::ZERO,
            inbox: VecDeque::new(),
            outbox: VecDeque::new(),
        }
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut Gateway) -> T) -> T {
        let (result, heap) = counted(|| call(&mut self.endpoint));
        self.heap += heap;
        result
    }

    /// When there is next something for the core to do.
    fn wanted_at(&self) -> Option<Instant> {
        let endpoint = &self.endpoint;
        let waiting = !self.inbox.is_empty() || endpoint.has_work() || endpoint.has_transmit();
        let at = waiting
            .then_some(Instant::ZERO)
            .or(endpoint.next_deadline());
        at.map(|at| at.max(Instant::ZERO + self.free_at))
    }

    fn turn(&mut self, now: Instant, rng: &mut dyn CryptoRng) {
        let (start, first) = (ThreadTime::now(), self.outbox.len());
        let received = self.inbox.len().min(BATCH);
        for _ in 0..received {
            let (from, mut bytes) = self.inbox.pop_front().unwrap();
            self.call(|it| it.handle_datagram(now, from, &mut bytes).is_ok());
        }
        self.call(|it| {
            it.handle_timeout(now);
            it.work(now, rng).unwrap();
            while it.poll_event().is_some() {}
        });
        let mut bytes = [0; MTU];
        while let Some(transmit) = self.call(|it| it.poll_transmit(now, &mut bytes).unwrap()) {
            self.outbox.push_back((Duration::ZERO, transmit, bytes));
        }
        let datagrams = received + self.outbox.len() - first;
        let cost = start.elapsed() + self.system_calls * datagrams as u32;
        self.busy += cost;
        self.free_at = self.free_at.max(now - Instant::ZERO) + cost;
        for (leaves_at, ..) in self.outbox.range_mut(first..) {
            *leaves_at = self.free_at;
        }
    }
}

/// Either kind of node, so that one network holds both.
pub enum Host {
    Gateway(Box<Timed>),
    Device(Box<Device>),
}

impl Host {
    pub fn gateway(&mut self) -> &mut Timed {
        match self {
            Self::Gateway(gateway) => gateway,
            Self::Device(_) => panic!("not the gateway"),
        }
    }

    pub fn device(&mut self) -> &mut Device {
        match self {
            Self::Device(device) => device,
            Self::Gateway(_) => panic!("not a device"),
        }
    }
}

impl Node for Host {
    fn advance(&mut self, now: Instant, rng: &mut dyn CryptoRng) {
        match self {
            Self::Device(device) => device.advance(now, rng),
            Self::Gateway(gateway) => {
                while gateway.wanted_at().is_some_and(|at| at <= now) {
                    gateway.turn(now, rng);
                }
            }
        }
    }

    fn deadline(&mut self) -> Option<Instant> {
        match self {
            Self::Device(device) => device.deadline(),
            Self::Gateway(gateway) => {
                let leaves_at = gateway.outbox.front().map(|first| instant(first.0));
                gateway.wanted_at().into_iter().chain(leaves_at).min()
            }
        }
    }

    fn receive<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Option<Received<'d>> {
        match self {
            Self::Device(device) => device.receive(now, from, datagram),
            Self::Gateway(gateway) => {
                if gateway.inbox.len() < SOCKET_BUFFER {
                    gateway.inbox.push_back((from, datagram.to_vec()));
                }
                None
            }
        }
    }

    fn transmit(&mut self, now: Instant, out: &mut [u8]) -> Option<Transmit> {
        match self {
            Self::Device(device) => device.transmit(now, out),
            Self::Gateway(gateway) => {
                gateway.outbox.front().filter(|it| instant(it.0) <= now)?;
                let (_, transmit, bytes) = gateway.outbox.pop_front()?;
                out[..MTU].copy_from_slice(&bytes);
                Some(transmit)
            }
        }
    }

    fn event(&mut self) -> Option<(NodeId, Event)> {
        match self {
            Self::Device(device) => device.event(),
            Self::Gateway(_) => None,
        }
    }

    fn seal_for(
        &mut self,
        now: Instant,
        peer: NodeId,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<Transmit, SendError> {
        self.device().seal(now, peer, data, out)
    }
}
