use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::task::Context;

use embassy_net::driver::{self, Capabilities, LinkState};
use embassy_net::udp::{PacketMetadata, UdpSocket};
use embassy_net::{Ipv4Cidr, StackResources, StaticConfigV4};
use embassy_time::MockDriver;
use hybrid_kem::adapter::smoltcp::UdpError;
use hybrid_kem::adapter::{Channel, Clock, Error, Polled, Port, Pump, embassy::Uptime};
use hybrid_kem::{Address, Instant, NodeId};
use smoltcp::iface::{Config, Interface, SocketSet};
use smoltcp::phy::{Loopback, Medium};
use smoltcp::socket::udp;
use smoltcp::wire::HardwareAddress;

use crate::{MTU, attempt, links, rng, survive_cancellation};

/// Both stacks below loop packets back in memory; nothing reaches the host's network.
const HOST: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

fn port(number: u16) -> Address {
    SocketAddr::from((HOST, number)).into()
}

/// Its send queue holds one datagram, so every handshake message meets back-pressure.
fn socket() -> udp::Socket<'static> {
    let buffer = |packets| {
        udp::PacketBuffer::new(vec![PacketMetadata::EMPTY; packets], vec![0; packets * MTU])
    };
    udp::Socket::new(buffer(16), buffer(1))
}

#[test]
fn a_pump_loses_nothing_to_a_full_socket() {
    let (mut wire, time) = (Loopback::new(Medium::Ip), smoltcp::time::Instant::ZERO);
    let mut interface = Interface::new(Config::new(HardwareAddress::Ip), &mut wire, time);
    interface.update_ip_addrs(|list| list.push(Ipv4Cidr::new(HOST, 24).into()).unwrap());
    let mut sockets = SocketSet::new(Vec::new());
    let handles = [1, 2].map(|number| {
        let mut socket = socket();
        socket.bind(number).unwrap();
        sockets.add(socket)
    });
    let [rx_a, tx_a, rx_b, tx_b] = &mut [[0; MTU]; 4];
    let mut pumps = [Pump::new(rx_a, tx_a), Pump::new(rx_b, tx_b)];
    let (mut links, mut noise, now) = (links(port(2)), rng(0), Instant::ZERO);

    let (mut accepted, mut refused, mut received) = (0u8, 0, Vec::new());
    for _ in 0..200 {
        for ((pump, link), handle) in pumps.iter_mut().zip(&mut links).zip(handles) {
            let socket = sockets.get_mut::<udp::Socket>(handle);
            loop {
                match pump
                    .poll(link.endpoint_mut(), socket, now, &mut noise)
                    .unwrap()
                {
                    Polled::Data(peer, data) => received.push((peer, data[0])),
                    Polled::Idle => break,
                    _ => {}
                }
            }
        }
        while links[0].session().is_some() && accepted < 30 {
            let socket = sockets.get_mut::<udp::Socket>(handles[0]);
            match pumps[0].send(links[0].endpoint_mut(), socket, now, 2.into(), &[accepted]) {
                Ok(()) => accepted += 1,
                Err(why) => {
                    assert_eq!(why, Error::Full);
                    refused += 1;
                    break;
                }
            }
        }
        interface.poll(time, &mut wire, &mut sockets);
    }
    let expected: Vec<_> = (0..30).map(|number| (NodeId::from(1), number)).collect();
    assert_eq!(received, expected);
    assert!(refused > 0);
}

#[test]
fn a_socket_says_what_it_can_never_send() {
    let mut socket = socket();
    assert_eq!(socket.try_send(port(2), b"x"), Err(UdpError::NotBound));
    socket.bind(1).unwrap();
    for address in [Address::None, port(0)] {
        assert_eq!(socket.try_send(address, b"x"), Err(UdpError::BadAddress));
    }
    let long = [0; MTU + 1];
    assert_eq!(socket.try_send(port(2), &long), Err(UdpError::TooLong));
}

#[derive(Default)]
struct Mirror(VecDeque<Vec<u8>>);
struct Packet(Vec<u8>);

impl driver::RxToken for Packet {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(mut self, read: F) -> R {
        read(&mut self.0)
    }
}

impl driver::TxToken for &mut Mirror {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        self.0.push_back(vec![0; len]);
        write(self.0.back_mut().unwrap())
    }
}

impl driver::Driver for Mirror {
    type RxToken<'a> = Packet;
    type TxToken<'a> = &'a mut Self;

    fn receive(&mut self, _: &mut Context) -> Option<(Packet, &mut Self)> {
        Some((Packet(self.0.pop_front()?), self))
    }

    fn transmit(&mut self, _: &mut Context) -> Option<&mut Self> {
        Some(self)
    }

    fn link_state(&mut self, _: &mut Context) -> LinkState {
        LinkState::Up
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.max_transmission_unit = 1500;
        capabilities
    }

    fn hardware_address(&self) -> driver::HardwareAddress {
        driver::HardwareAddress::Ip
    }
}

/// One test, because the mock clock is the whole process's.
#[test]
fn an_embassy_channel_may_be_cancelled_and_keeps_time() {
    let config = embassy_net::Config::ipv4_static(StaticConfigV4 {
        address: Ipv4Cidr::new(HOST, 24),
        gateway: None,
        dns_servers: Default::default(),
    });
    let mut resources = StackResources::<2>::new();
    let (stack, mut runner) = embassy_net::new(Mirror::default(), config, &mut resources, 0);
    let [near, far] = [1, 2].map(|number| {
        let meta = |packets| vec![PacketMetadata::EMPTY; packets].leak();
        let bytes = |packets| vec![0; packets * MTU].leak();
        let mut socket = UdpSocket::new(stack, meta(16), bytes(16), meta(1), bytes(1));
        socket.bind(number).unwrap();
        socket
    });
    let [mut a, mut b] = links(port(2));
    let [rx_a, tx_a, rx_b, tx_b] = &mut [[0; MTU]; 4];
    let device = Channel::new(&mut a, near, Uptime, rx_a, tx_a);
    let gateway = Channel::new(&mut b, far, Uptime, rx_b, tx_b);
    let mut network = pin!(runner.run());
    survive_cancellation(0, [device, gateway], || _ = attempt(1, network.as_mut()));

    let mut soon = pin!(Uptime.wait_until(Instant::from_millis(5)));
    let mut never = pin!(Uptime.wait_until(Instant::from_millis(u64::MAX)));
    for due in [None, None, Some(())] {
        MockDriver::get().advance(embassy_time::Duration::from_millis(2));
        assert_eq!(attempt(2, soon.as_mut()), due);
        assert_eq!(attempt(2, never.as_mut()), None);
    }
}
