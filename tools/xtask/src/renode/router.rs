//! The other end of the board's cable. It answers DHCP and ARP, and passes the UDP for its own address
//! to a gateway on the loopback interface. A frame travels in one datagram.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const MAC: [u8; 6] = [2, 0, 0, 0, 0, 0xfe];
/// The address that the images are built to dial, and the one that the board is leased (RFC 5737).
const IP: [u8; 4] = [192, 0, 2, 1];
const BOARD_IP: [u8; 4] = [192, 0, 2, 2];
const GATEWAY_PORT: u16 = 4433;
const DHCP_SERVER: u16 = 67;
const DHCP_CLIENT: u16 = 68;

/// Runs until it is dropped.
pub(super) struct Router(Arc<Shared>);

struct Shared {
    socket: UdpSocket,
    gateway_port: AtomicU16,
    frames: AtomicUsize,
}

/// What the board's latest datagram to the gateway came from.
#[derive(Clone, Copy)]
struct Board {
    cable: SocketAddr,
    mac: [u8; 6],
    port: u16,
}

impl Router {
    pub(super) fn start() -> io::Result<Self> {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.set_read_timeout(Some(Duration::from_millis(200)))?;
        let shared = Arc::new(Shared {
            socket,
            gateway_port: 0.into(),
            frames: 0.into(),
        });
        let weak = Arc::downgrade(&shared);
        std::thread::spawn(move || {
            let mut board = None;
            while let Some(shared) = weak.upgrade() {
                match shared.relay(&mut board) {
                    Err(why) if why.kind() != ErrorKind::WouldBlock => eprintln!("router: {why}"),
                    _ => {}
                }
            }
        });
        Ok(Self(shared))
    }

    pub(super) fn port(&self) -> io::Result<u16> {
        Ok(self.0.socket.local_addr()?.port())
    }

    pub(super) fn forward_to(&self, gateway: Option<SocketAddr>) {
        let port = gateway.map_or(0, |it| it.port());
        self.0.gateway_port.store(port, Relaxed);
    }

    /// How many the board has sent.
    pub(super) fn frames(&self) -> usize {
        self.0.frames.load(Relaxed)
    }
}

impl Shared {
    fn relay(&self, board: &mut Option<Board>) -> io::Result<()> {
        let mut buffer = [0; 2048];
        let (len, from) = self.socket.recv_from(&mut buffer)?;
        let bytes = &buffer[..len];
        let gateway = SocketAddr::from((Ipv4Addr::LOCALHOST, self.gateway_port.load(Relaxed)));
        let send = |bytes: &[u8], to| self.socket.send_to(bytes, to).map(drop);
        if let Some(board) = board.filter(|_| from == gateway) {
            let frame = udp_frame(board.mac, BOARD_IP, [GATEWAY_PORT, board.port], bytes);
            return send(&frame, board.cable);
        }
        self.frames.fetch_add(1, Relaxed);
        if let Some(reply) = arp_reply(bytes) {
            return send(&reply, from);
        }
        match udp_of(bytes) {
            Some((mac, [_, DHCP_SERVER], request)) => dhcp_reply(request).map_or(Ok(()), |reply| {
                send(
                    &udp_frame(mac, [255; 4], [DHCP_SERVER, DHCP_CLIENT], &reply),
                    from,
                )
            }),
            Some((mac, [port, GATEWAY_PORT], payload)) if gateway.port() != 0 => {
                *board = Some(Board {
                    cable: from,
                    mac,
                    port,
                });
                send(payload, gateway)
            }
            _ => Ok(()),
        }
    }
}

/// RFC 826. A request's sender lies at 22, and the address that it asks for at 38.
fn arp_reply(frame: &[u8]) -> Option<Vec<u8>> {
    let (kind, sender) = (frame.get(12..22)?, frame.get(22..32)?);
    let asks_for_us = kind == [8, 6, 0, 1, 8, 0, 6, 4, 0, 1] && frame.get(38..42)? == IP;
    let parts = [
        &sender[..6],
        &MAC,
        &kind[..9],
        &[2],
        &MAC,
        &IP,
        sender,
        &[0; 18],
    ];
    asks_for_us.then(|| parts.concat())
}

/// RFC 2131: OFFER for DISCOVER, and ACK for REQUEST. smoltcp gives the message's type first.
fn dhcp_reply(request: &[u8]) -> Option<Vec<u8>> {
    let kind = match request.get(240..243)? {
        [53, 1, 1] => 2,
        [53, 1, 3] => 5,
        _ => return None,
    };
    let mut reply = request[..240].to_vec();
    reply[0] = 2;
    reply[16..20].copy_from_slice(&BOARD_IP);
    let (server, mask, day) = ([54, 4], [1, 4, 255, 255, 255, 0], [51, 4, 0, 1, 0x51, 0x80]);
    Some(
        [
            &reply[..],
            &[53, 1, kind],
            &server,
            &IP,
            &mask,
            &day,
            &[255],
        ]
        .concat(),
    )
}

/// The sender, the two ports and the payload of UDP in IPv4 without options.
fn udp_of(frame: &[u8]) -> Option<([u8; 6], [u16; 2], &[u8])> {
    let (headers, rest) = frame.split_first_chunk::<42>()?;
    let field = |at: usize| u16::from_be_bytes([headers[at], headers[at + 1]]);
    let payload = rest.get(..usize::from(field(38)).checked_sub(8)?)?;
    let sender = *headers[6..].first_chunk()?;
    (headers[12..15] == [8, 0, 0x45] && headers[23] == 17)
        .then(|| (sender, [34, 36].map(field), payload))
}

/// RFC 791 and RFC 768, without UDP's optional checksum.
fn udp_frame(
    mac: [u8; 6],
    to: [u8; 4],
    [source, destination]: [u16; 2],
    payload: &[u8],
) -> Vec<u8> {
    let len = payload.len() as u16;
    let [from, to] = [IP, to].map(u32::from_be_bytes);
    let halves = |address: u32| [(address >> 16) as u16, address as u16];
    let mut words = [
        &[0x4500, 28 + len, 0, 0x4000, 0x4011, 0][..],
        &halves(from),
        &halves(to),
    ]
    .concat();
    // A ones' complement sum is a sum modulo 2^16 - 1.
    words[5] = !((words.iter().map(|&it| u32::from(it)).sum::<u32>() % 0xffff) as u16);
    words.extend([source, destination, 8 + len, 0]);
    let headers: Vec<u8> = words.into_iter().flat_map(u16::to_be_bytes).collect();
    [&mac[..], &MAC, &[8, 0], &headers, payload].concat()
}
