//! An Ethernet hub on the loopback interface, one frame to a datagram, with a station of its own
//! that carries UDP to and from a `pqlink` on the host.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

/// The station poses as board 4 of `examples/zynq`, and talks to board 1.
const MAC: [u8; 6] = [2, 0, 0, 0, 0, 4];
const IP: [u8; 4] = [10, 77, 0, 4];
const PEER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const PEER_IP: [u8; 4] = [10, 77, 0, 1];
const PORT: [u8; 2] = 4433u16.to_be_bytes();
/// Ethernet, IPv4 without options, and UDP.
const HEADERS: usize = 14 + 20 + 8;

/// Runs until it is dropped.
pub(super) struct Hub(Arc<UdpSocket>);

impl Hub {
    pub(super) fn start(pqlink: SocketAddr) -> io::Result<Self> {
        let socket = Arc::new(UdpSocket::bind("127.0.0.1:0")?);
        socket.set_read_timeout(Some(Duration::from_millis(200)))?;
        let shared = Arc::downgrade(&socket);
        std::thread::spawn(move || {
            let mut ports = HashSet::new();
            while let Some(socket) = shared.upgrade() {
                match relay(&socket, &mut ports, pqlink) {
                    Err(why) if why.kind() != ErrorKind::WouldBlock => eprintln!("hub: {why}"),
                    _ => {}
                }
            }
        });
        Ok(Self(socket))
    }

    /// The value of QEMU's `-nic` that plugs a machine in. The hub learns of it when it first sends.
    pub(super) fn nic(&self) -> io::Result<String> {
        Ok(format!(
            "socket,udp={},localaddr=127.0.0.1:0",
            self.0.local_addr()?
        ))
    }
}

fn relay(
    socket: &UdpSocket,
    ports: &mut HashSet<SocketAddr>,
    pqlink: SocketAddr,
) -> io::Result<()> {
    let mut buffer = [0; 2048];
    let (len, from) = socket.recv_from(&mut buffer)?;
    let frame = if from == pqlink {
        udp_frame(&buffer[..len])
    } else {
        ports.insert(from);
        let frame = &buffer[..len];
        if let Some(payload) = udp_payload(frame) {
            socket.send_to(payload, pqlink)?;
        } else if let Some(reply) = arp_reply(frame) {
            socket.send_to(&reply, from)?;
        }
        frame.to_vec()
    };
    let mut others = ports.iter().filter(|&&port| port != from);
    others.try_for_each(|port| socket.send_to(&frame, port).map(drop))
}

/// RFC 826. A request's sender lies at 22, and the address that it asks for at 38.
fn arp_reply(frame: &[u8]) -> Option<Vec<u8>> {
    let (kind, sender) = (frame.get(12..22)?, frame.get(22..32)?);
    let asks_for_us = kind == [8, 6, 0, 1, 8, 0, 6, 4, 0, 1] && frame.get(38..42)? == IP;
    asks_for_us.then(|| [&sender[..6], &MAC, &kind[..9], &[2], &MAC, &IP, sender].concat())
}

fn udp_payload(frame: &[u8]) -> Option<&[u8]> {
    let headers = frame.first_chunk::<HEADERS>()?;
    let for_us = headers[..6] == MAC && headers[12..15] == [8, 0, 0x45] && headers[23] == 17;
    let len = usize::from(u16::from_be_bytes([headers[38], headers[39]]));
    frame.get(HEADERS..HEADERS - 8 + len).filter(|_| for_us)
}

/// RFC 791 and RFC 768. UDP's checksum is optional, and is left out.
fn udp_frame(payload: &[u8]) -> Vec<u8> {
    let length = |headers: usize| ((headers + payload.len()) as u16).to_be_bytes();
    let mut ip = [
        &[0x45, 0],
        &length(28),
        &[0, 0, 0x40, 0, 64, 17, 0, 0][..],
        &IP,
        &PEER_IP,
    ]
    .concat();
    let words = ip
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from(u16::from_be_bytes(word)));
    // A ones' complement sum is a sum modulo 2^16 - 1.
    let checksum = !((words.sum::<u32>() % 0xffff) as u16);
    ip[10..12].copy_from_slice(&checksum.to_be_bytes());
    [
        &PEER_MAC[..],
        &MAC,
        &[8, 0],
        &ip,
        &PORT,
        &PORT,
        &length(8),
        &[0, 0],
        payload,
    ]
    .concat()
}
