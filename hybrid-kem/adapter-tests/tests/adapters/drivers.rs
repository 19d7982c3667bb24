//! What `Pump` and `Channel` do on any medium: holding back, pacing, layers and many peers.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use hybrid_kem::adapter::{Channel, ChannelOf, Clock, Incoming, Polled, Port, Pump, Transport};
use hybrid_kem::messages::{Event, Hub, Messages, Outcome};
use hybrid_kem::storage::Fixed;
use hybrid_kem::{Address, Config, Endpoint, Instant, KeySet, Medium, NodeId, Peer, Root};

use crate::{Link, MTU, Provider, attempt, links, rng};

type Queue = VecDeque<(Address, Vec<u8>)>;

/// Nodes at `Address::Other(n)`, and their clock.
#[derive(Default)]
struct Bus {
    queues: RefCell<[Queue; 3]>,
    now: Cell<Instant>,
    full: Cell<bool>,
    /// Each datagram's sender, time and length.
    log: RefCell<Vec<(usize, Instant, usize)>>,
}

struct Tap<'a>(&'a Bus, usize);

impl Bus {
    fn tick(&self) {
        self.now.set(self.now.get() + Duration::from_millis(1));
    }
}

impl Port for Tap<'_> {
    type Error = Infallible;

    fn try_send(&mut self, to: Address, datagram: &[u8]) -> Result<bool, Infallible> {
        let (Self(bus, own), Address::Other(to)) = (&*self, to) else {
            panic!("{to} is not on the bus");
        };
        if !bus.full.get() {
            bus.log
                .borrow_mut()
                .push((*own, bus.now.get(), datagram.len()));
            let from = Address::Other(*own as u64);
            bus.queues.borrow_mut()[to as usize].push_back((from, datagram.into()));
        }
        Ok(!bus.full.get())
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, Infallible> {
        let next = self.0.queues.borrow_mut()[self.1].pop_front();
        Ok(next.map(|(from, datagram)| {
            buffer[..datagram.len()].copy_from_slice(&datagram);
            (from, datagram.len())
        }))
    }
}

impl Transport for Tap<'_> {
    type Error = Infallible;

    async fn send(&mut self, to: Address, datagram: &[u8]) -> Result<(), Infallible> {
        self.try_send(to, datagram).map(drop)
    }

    async fn receive(&mut self, buffer: &mut [u8]) -> Result<(Address, usize), Infallible> {
        poll_fn(|_| {
            self.try_receive(buffer)
                .transpose()
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Clock for &Bus {
    fn now(&self) -> Instant {
        self.now.get()
    }

    async fn wait_until(&self, deadline: Instant) {
        poll_fn(|_| {
            if self.now() < deadline {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        })
        .await
    }
}

fn keys(device: u8) -> KeySet<'static, Provider> {
    let root = Root::private(&[device; 32]).unwrap();
    KeySet::psk("psk-mlkem512-chacha".parse().unwrap(), &root).unwrap()
}

#[test]
fn a_link_is_not_idle_while_its_pump_holds_a_record() {
    let (bus, mut links, now) = (Bus::default(), links(Address::Other(1)), Instant::ZERO);
    let [rx_a, tx_a, rx_b, tx_b] = &mut [[0; MTU]; 4];
    let (mut pumps, mut noise) = ([Pump::new(rx_a, tx_a), Pump::new(rx_b, tx_b)], rng(0));
    let mut settle = |pumps: &mut [Pump; 2], links: &mut [Link; 2]| {
        for node in (0..2).cycle().take(200) {
            let endpoint = links[node].endpoint_mut();
            pumps[node]
                .poll(endpoint, &mut Tap(&bus, node), now, &mut noise)
                .unwrap();
        }
    };
    settle(&mut pumps, &mut links);
    assert!(links[0].is_idle());

    bus.full.set(true);
    let endpoint = links[0].endpoint_mut();
    pumps[0]
        .send(endpoint, &mut Tap(&bus, 0), now, 2.into(), b"reading")
        .unwrap();
    settle(&mut pumps, &mut links);
    assert!(!links[0].is_idle());

    bus.full.set(false);
    settle(&mut pumps, &mut links);
    assert!(links[0].is_idle() && links[1].stats().records_received == 1);
}

/// One device polls and one is async. The gateway is async, and echoes their messages.
#[test]
fn messages_pass_through_pumps_and_channels_at_the_pace_of_the_medium() {
    const MEDIUM: Medium = Medium::BLE;
    let (bus, mut noise, gateway_id) = (Bus::default(), rng(0), NodeId::from(9));
    let mut endpoint = Endpoint::<Provider, Fixed<2, 4, 1>>::default();
    endpoint
        .configure(Config::new(gateway_id).with_medium(MEDIUM))
        .unwrap();
    let [mut polled, mut awaited] = [1, 2].map(|number| {
        let (id, mut link) = (NodeId::from(u64::from(number)), Link::default());
        endpoint.set_peer(Peer::accept(id), [keys(number)]).unwrap();
        let gateway = Peer::dial(gateway_id, Address::Other(0));
        link.configure(Config::new(id).with_medium(MEDIUM), gateway, [keys(number)])
            .unwrap();
        link
    });
    let bytes = |len| vec![0; len].leak();
    let messages = || Messages::new(bytes(2000), bytes(2000));
    let gateway = ChannelOf::new(&mut endpoint, Tap(&bus, 0), &bus, bytes(MTU), bytes(MTU));
    let mut gateway = gateway.with_layer(Hub::fixed([messages(), messages()]));
    let mut pump = Pump::new(bytes(MTU), bytes(MTU)).with_layer(messages());
    let mut lent = messages();
    let channel = Channel::new(&mut awaited, Tap(&bus, 2), &bus, bytes(MTU), bytes(MTU));
    let mut channel = channel.with_layer(&mut lent);
    pump.layer_mut().send(&[1; 1500]).unwrap();
    channel.layer_mut().send(&[2; 1500]).unwrap();

    let (mut delivered, mut echoes, mut records, mut idle) = (0, Vec::new(), 0, false);
    for _ in 0..10_000 {
        bus.tick();
        match attempt(3, gateway.poll(&mut noise)).transpose().unwrap() {
            Some(Polled::Layer(peer, Event::Readable(_))) => {
                let messages = gateway.layer_mut().peer(peer).unwrap();
                let message = messages.take().map(|message| message.data.to_vec());
                message.map(|data| messages.send(&data).unwrap());
            }
            Some(Polled::Data(..)) => records += 1,
            _ => {}
        }
        let (endpoint, port) = (polled.endpoint_mut(), &mut Tap(&bus, 1));
        let mut events = Vec::new();
        if let Polled::Layer(_, event) = pump
            .poll(endpoint, port, bus.now.get(), &mut noise)
            .unwrap()
        {
            events.push(event);
        }
        match attempt(3, channel.next_until_idle(&mut noise))
            .transpose()
            .unwrap()
        {
            Some(Incoming::Layer(event)) => events.push(event),
            Some(Incoming::Idle) if delivered == 2 && !std::mem::replace(&mut idle, true) => {
                // Each of these waits for the one before it.
                for _ in 0..3 {
                    let mut sending = std::pin::pin!(channel.send(&[0; 200]));
                    while attempt(1, sending.as_mut()).transpose().unwrap().is_none() {
                        bus.tick();
                    }
                }
            }
            _ => {}
        }
        let is_delivered = |it: &&Event| {
            matches!(
                it,
                Event::Outcome {
                    outcome: Outcome::Delivered,
                    ..
                }
            )
        };
        delivered += events.iter().filter(is_delivered).count();
        echoes.extend(pump.layer_mut().take().map(|message| message.data.to_vec()));
        echoes.extend(
            channel
                .layer_mut()
                .take()
                .map(|message| message.data.to_vec()),
        );
    }
    echoes.sort();
    assert_eq!((delivered, records), (2, 3));
    assert_eq!(echoes, [[1; 1500], [2; 1500]]);
    for node in 0..3 {
        let sent = Vec::from_iter(bus.log.borrow().iter().copied().filter(|it| it.0 == node));
        // Without a duty cycle a datagram may be handed over 10 ms before the medium is free.
        let mut free = Duration::ZERO;
        for (_, at, len) in sent {
            let at = at - Instant::ZERO;
            assert!(at + Duration::from_millis(11) >= free, "{node} at {at:?}");
            free = free.max(at) + MEDIUM.interval(len);
        }
    }
}
