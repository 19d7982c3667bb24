//! The GEM under smoltcp, with discovery by ARP.

use core::net::{IpAddr, SocketAddr};
use core::time::Duration;

use fa_kyber::discovery::{Arp, PeerTable, Scan, Station};
use fa_kyber::{CounterSource, Counts};
use hybrid_kem::adapter::Port;
use hybrid_kem::adapter::smoltcp::UdpError;
use hybrid_kem::{Address, Instant, NodeId};
use pl_drivers::gem::{self, Gem, Mode, Speed};
use pl_drivers::registers::Mmio;
use smoltcp::iface::{
    self, Interface, PollIngressSingleResult, SocketHandle, SocketSet, SocketStorage,
};
use smoltcp::socket::udp::{PacketBuffer, PacketMetadata, Socket};
use smoltcp::wire::{EthernetAddress, IpCidr};

use crate::provision::Board;
use crate::soc::{self, Buffers, Delay, Every};
use crate::{BOARDS, MTU, OrHalt, claim, log};

const PORT: u16 = 4433;
const PREFIX_LEN: u8 = 28;
const PEERS: usize = BOARDS - 1;
/// Datagrams that can wait: for us, and for each peer.
const INBOX: usize = 16;
const OUTBOX: usize = 4;

/// One Ethernet port. As a [`Port`], it is UDP port 4433 there.
pub struct Network {
    gem: Gem<Mmio, Buffers>,
    phy: u8,
    speed: Option<Speed>,
    interface: Interface,
    sockets: SocketSet<'static>,
    inbox: SocketHandle,
    /// One for each destination, the most recent last. A socket keeps its first datagram until ARP
    /// is answered, so on a shared one a board that is switched off would silence the rest.
    outboxes: [(Address, SocketHandle); PEERS],
    own: Station,
    scan: Scan,
    table: PeerTable<{ 2 * BOARDS }>,
    upkeep: Every,
}

fn stack_time(now: Instant) -> smoltcp::time::Instant {
    smoltcp::time::Instant::from_millis(now.as_millis() as i64)
}

fn bind(socket: &mut Socket) {
    socket.bind(PORT).or_halt("UDP");
}

impl Network {
    /// Starts the GEM behind `regs`, or halts. Call it once.
    pub fn start(regs: Mmio, mode: Mode, own: Board) -> Self {
        let own = own.station();
        let config = gem::Config::new(own.mac().octets()).with_mode(mode);
        let rings = soc::uncached(config.rings_len());
        let buffers = soc::buffers(config.buffers_len());
        let mut gem = Gem::new(regs, rings, buffers, config).or_halt("GEM");
        let phy = gem.find_phy(&mut Delay).or_halt("PHY");

        let config = iface::Config::new(EthernetAddress(own.mac().octets()).into());
        let mut interface = Interface::new(config, &mut gem, stack_time(soc::now()));
        interface.update_ip_addrs(|all| all.extend([IpCidr::new(own.ip().into(), PREFIX_LEN)]));

        const QUEUED: usize = INBOX + PEERS * OUTBOX;
        let mut headers =
            &mut claim!([PacketMetadata; QUEUED] = [PacketMetadata::EMPTY; QUEUED])[..];
        let mut bytes = &mut claim!([u8; QUEUED * MTU] = [0; QUEUED * MTU])[..];
        let mut queue = |len: usize| {
            let parts = headers
                .split_off_mut(..len)
                .zip(bytes.split_off_mut(..len * MTU));
            let (headers, bytes) = parts.expect("QUEUED is the sum of the queues");
            PacketBuffer::new(headers, bytes)
        };
        let storage =
            claim!([SocketStorage<'static>; 1 + PEERS] = [SocketStorage::EMPTY; 1 + PEERS]);
        let mut sockets = SocketSet::new(&mut storage[..]);
        let mut open = |receive, send| {
            let mut socket = Socket::new(queue(receive), queue(send));
            bind(&mut socket);
            sockets.add(socket)
        };
        // Of the sockets on one port, the first receives.
        let inbox = open(INBOX, 0);
        let outboxes = core::array::from_fn(|_| (Address::None, open(0, OUTBOX)));
        log!("this is {own}");
        let (gap, rest) = (Duration::from_millis(20), Duration::from_secs(5));
        Self {
            gem,
            phy,
            speed: None,
            interface,
            sockets,
            inbox,
            outboxes,
            own,
            scan: Scan::new(own.ip(), PREFIX_LEN).with_pace(gap, rest),
            table: PeerTable::new(own),
            upkeep: Every::millis(1000),
        }
    }

    /// Moves frames in both directions, a bounded number at a time. Returns whether any came in.
    pub fn poll(&mut self, now: Instant) -> bool {
        if let Some(target) = self.scan.poll(now.into()) {
            let request = Arp::request(self.own, target).to_frame();
            // If the ring is full, the next sweep asks again.
            _ = self
                .gem
                .send(request.len(), |frame| frame.copy_from_slice(&request));
        }
        let (time, mut busy) = (stack_time(now), false);
        // Half an inbox always fits, wherever its ring wraps.
        for _ in 0..INBOX / 2 {
            let Some(frame) = self.gem.peek() else { break };
            if let Ok(arp) = Arp::parse(frame) {
                self.table.hint(now.into(), arp.sender());
            }
            let result = self
                .interface
                .poll_ingress_single(time, &mut self.gem, &mut self.sockets);
            busy |= result != PollIngressSingleResult::None;
        }
        for _ in 0..OUTBOX {
            self.interface
                .poll_egress(time, &mut self.gem, &mut self.sockets);
        }
        busy
    }

    /// Once a second: looks after the PHY and the GEM, and gives the counters for the policies.
    pub fn upkeep(&mut self, now: Instant) -> Option<Counts> {
        self.upkeep.is_due(now).then_some(())?;
        if let Err(why) = self.gem.check() {
            log!("restarting the GEM: {why}");
            self.gem.recover().or_halt("GEM");
        }
        let speed = self.gem.link_speed(self.phy, &mut Delay);
        let speed = speed.inspect_err(|why| log!("PHY: {why}")).unwrap_or(None);
        if core::mem::replace(&mut self.speed, speed) != speed {
            match speed {
                Some(Speed::Mbit1000) => log!("Ethernet is up"),
                Some(_) => log!("Ethernet is slower than the FSBL's clock: use a gigabit port"),
                None => log!("Ethernet is down"),
            }
        }
        let Ok(counts) = self.gem.read();
        Some(counts)
    }

    /// A board that ARP has found and that this one should dial now.
    pub fn poll_dial(&mut self, now: Instant) -> Option<(Board, Address)> {
        let station = self.table.poll_dial(now.into())?;
        let board = Board::with_id(NodeId::from_mac(station.mac().octets()))?;
        log!("{board}: ARP found {station}");
        Some((board, SocketAddr::from((station.ip(), PORT)).into()))
    }

    /// Tells discovery where `board` has proved itself, or that it no longer answers.
    pub fn set_linked(&mut self, now: Instant, board: Board, address: Option<Address>) {
        if let Some(IpAddr::V4(ip)) = address.and_then(Address::ip).map(|it| it.ip()) {
            self.table.linked(now.into(), Station::new(board.mac(), ip));
            return;
        }
        let known = self.table.peers().find(|(it, _)| it.mac() == board.mac());
        if let Some((station, _)) = known {
            self.table.unlinked(now.into(), station);
        }
    }
}

impl Port for Network {
    type Error = UdpError;

    /// Never holds a datagram back, since that would make every peer wait for the slowest.
    fn try_send(&mut self, to: Address, datagram: &[u8]) -> Result<bool, UdpError> {
        let known = self.outboxes.iter().position(|outbox| outbox.0 == to);
        self.outboxes[known.unwrap_or(0)..].rotate_left(1);
        let [.., (destination, handle)] = &mut self.outboxes;
        let socket = self.sockets.get_mut::<Socket>(*handle);
        if core::mem::replace(destination, to) != to {
            socket.close();
            bind(socket);
        }
        socket.try_send(to, datagram).map(|_| true)
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, UdpError> {
        self.sockets
            .get_mut::<Socket>(self.inbox)
            .try_receive(buffer)
    }
}
