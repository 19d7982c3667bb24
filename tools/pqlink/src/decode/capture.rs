//! The UDP datagrams in a pcap or pcapng file.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, bail};
use etherparse::{EtherType, LaxNetSlice, LaxSlicedPacket, TransportSlice};
use pcap_parser::{Block, EPB_MAGIC, IDB_MAGIC, Linktype, SHB_MAGIC, SPB_MAGIC};

const PCAPNG: [u8; 4] = SHB_MAGIC.to_le_bytes();
/// The packet block of early pcapng drafts, which is counted but not read.
const OBSOLETE_PACKET: u32 = 2;
const PPPOE_SESSION: EtherType = EtherType(0x8864);
/// The link types of PPP and of PPPoE.
const PPP: Linktype = Linktype(9);
const PPP_ETHER: Linktype = Linktype(51);

/// The source, and then the destination.
pub(super) type Route = [SocketAddr; 2];

pub(super) struct Frame<'a> {
    /// The frame's number as Wireshark counts, or a dump's line.
    pub(super) number: usize,
    pub(super) seconds: Option<f64>,
    pub(super) route: Option<Route>,
    pub(super) payload: &'a [u8],
}

pub(super) type Visit<'a> = &'a mut dyn FnMut(Frame<'_>) -> Result<()>;

pub(super) fn is_capture(bytes: &[u8]) -> bool {
    let pcap = |magic: u32| [0xa1b2_c3d4, 0xa1b2_3c4d].contains(&magic);
    bytes.first_chunk().is_some_and(|&magic| {
        magic == PCAPNG || pcap(u32::from_le_bytes(magic)) || pcap(u32::from_be_bytes(magic))
    })
}

/// Shows `visit` each UDP datagram, and returns the warnings.
pub(super) fn read(bytes: &[u8], visit: Visit<'_>) -> Result<Vec<String>> {
    let (mut number, mut fragments, mut others) = (0, 0, 0);
    let (mut unknown, mut unknown_link) = (0, 0);
    let mut take = |link: Linktype, seconds, data: &[u8]| {
        number += 1;
        match unwrap(link, data) {
            Contents::Udp(route, payload) => {
                let (route, payload) = (Some(route), &payload[..]);
                return visit(Frame {
                    number,
                    seconds,
                    route,
                    payload,
                });
            }
            Contents::IpFragment => fragments += 1,
            Contents::UnknownLink => (unknown, unknown_link) = (unknown + 1, link.0),
            Contents::Other => others += 1,
        }
        Ok(())
    };
    let unread = match bytes.starts_with(&PCAPNG) {
        true => read_pcapng(bytes, &mut take)?,
        false => read_pcap(bytes, &mut take)?,
    };
    let mut warnings = super::counted([
        (
            fragments,
            "IP fragments; if they are pqlink's, lower its MTU",
        ),
        (
            unknown,
            &format!(
                "frames of link type {unknown_link}, which is not Ethernet, PPP, IP, loopback or Linux cooked"
            ),
        ),
        (others, "frames that hold no UDP datagram"),
    ]);
    if unread > 0 {
        warnings.push(format!(
            "the file is cut short or damaged after frame {number}"
        ));
    }
    Ok(warnings)
}

type Take<'a> = &'a mut dyn FnMut(Linktype, Option<f64>, &[u8]) -> Result<()>;

/// Returns the bytes left over.
fn read_pcap(bytes: &[u8], take: Take<'_>) -> Result<usize> {
    let header = pcap_parser::parse_pcap_header(bytes).ok();
    let (mut rest, header) = header.context("the pcap header is cut short")?;
    let unit = if header.is_nanosecond_precision() {
        1e-9
    } else {
        1e-6
    };
    let parse = match header.is_bigendian() {
        true => pcap_parser::parse_pcap_frame_be,
        false => pcap_parser::parse_pcap_frame,
    };
    while let Ok((after, frame)) = parse(rest) {
        let seconds = f64::from(frame.ts_sec) + f64::from(frame.ts_usec) * unit;
        // The high bits of the field tell of frame check sequences.
        take(
            Linktype(header.network.0 & 0xffff),
            Some(seconds),
            frame.data,
        )?;
        rest = after;
    }
    Ok(rest.len())
}

fn read_pcapng(mut rest: &[u8], take: Take<'_>) -> Result<usize> {
    // Each interface's link type, and its clock's ticks in a second.
    let (mut interfaces, mut big_endian) = (Vec::new(), false);
    loop {
        let Some((after, block)) = next_block(rest, big_endian) else {
            return Ok(rest.len());
        };
        rest = after;
        let (interface, ticks, data, len) = match block {
            Block::SectionHeader(section) => {
                (interfaces, big_endian) = (Vec::new(), section.big_endian());
                continue;
            }
            Block::InterfaceDescription(interface) => {
                interfaces.push((interface.linktype, interface.ts_resolution()));
                continue;
            }
            Block::EnhancedPacket(it) => {
                let ticks = u64::from(it.ts_high) << 32 | u64::from(it.ts_low);
                (it.if_id, Some(ticks), it.data, it.caplen)
            }
            Block::SimplePacket(it) => (0, None, it.data, it.origlen),
            Block::Unknown(it)
                if [OBSOLETE_PACKET, OBSOLETE_PACKET.swap_bytes()].contains(&it.block_type) =>
            {
                (0, None, &[][..], 0)
            }
            _ => continue,
        };
        let Some(&(link, rate)) = interfaces.get(interface as usize) else {
            bail!("a packet names interface {interface}, which the file does not describe");
        };
        let seconds = ticks
            .zip(rate)
            .map(|(ticks, rate)| ticks as f64 / rate as f64);
        take(link, seconds, data.get(..len as usize).unwrap_or(data))?;
    }
}

/// The bytes after the first block, and that block. Kinds that are not needed are only stepped over:
/// `pcap-parser` 0.17 underflows on a process information block that claims fewer than 12 bytes.
fn next_block(bytes: &[u8], big_endian: bool) -> Option<(&[u8], Block<'_>)> {
    let kind = *bytes.first_chunk()?;
    let kind = match big_endian {
        true => u32::from_be_bytes(kind),
        false => u32::from_le_bytes(kind),
    };
    let needed = [SHB_MAGIC, IDB_MAGIC, EPB_MAGIC, SPB_MAGIC].contains(&kind);
    let unknown = |(after, block)| (after, Block::Unknown(block));
    match (needed, big_endian) {
        (true, true) => pcap_parser::parse_block_be(bytes).ok(),
        (true, false) => pcap_parser::parse_block_le(bytes).ok(),
        (false, true) => pcap_parser::parse_unknownblock_be(bytes).ok().map(unknown),
        (false, false) => pcap_parser::parse_unknownblock_le(bytes).ok().map(unknown),
    }
}

pub(super) enum Contents {
    Udp(Route, Vec<u8>),
    IpFragment,
    UnknownLink,
    Other,
}

pub(super) fn unwrap(link: Linktype, frame: &[u8]) -> Contents {
    let ip = |start: usize| LaxSlicedPacket::from_ip(frame.get(start..)?).ok();
    let cooked = |protocol: usize, start: usize| {
        let kind = u16::from_be_bytes(*frame.get(protocol..)?.first_chunk()?);
        Some(LaxSlicedPacket::from_ether_type(
            EtherType(kind),
            frame.get(start..)?,
        ))
    };
    let packet = match link {
        Linktype::ETHERNET => LaxSlicedPacket::from_ethernet(frame).ok(),
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 => ip(0),
        Linktype::NULL | Linktype::LOOP => ip(4),
        Linktype::LINUX_SLL => cooked(14, 16),
        Linktype::LINUX_SLL2 => cooked(0, 20),
        PPP => ppp(frame.strip_prefix(&[0xff, 0x03]).unwrap_or(frame)),
        PPP_ETHER => pppoe(frame),
        _ => return Contents::UnknownLink,
    };
    // `etherparse` has already stepped over any VLAN tags.
    let packet = packet.and_then(|packet| match packet.ether_payload() {
        Some(inner) if inner.ether_type == PPPOE_SESSION => pppoe(inner.payload),
        _ => Some(packet),
    });
    let Some(packet) = packet else {
        return Contents::Other;
    };
    let [from, to]: [IpAddr; 2] = match &packet.net {
        Some(LaxNetSlice::Ipv4(ip)) => {
            [ip.header().source_addr(), ip.header().destination_addr()].map(Into::into)
        }
        Some(LaxNetSlice::Ipv6(ip)) => {
            [ip.header().source_addr(), ip.header().destination_addr()].map(Into::into)
        }
        _ => return Contents::Other,
    };
    match &packet.transport {
        Some(TransportSlice::Udp(udp)) => {
            // Only headers are read, so zeros can stand for what a short snapshot length cut off.
            let mut payload = udp.payload().to_vec();
            if payload.len() >= 32 {
                payload.resize(
                    payload
                        .len()
                        .max(usize::from(udp.length()).saturating_sub(8)),
                    0,
                );
            }
            let route = [(from, udp.source_port()), (to, udp.destination_port())];
            Contents::Udp(route.map(Into::into), payload)
        }
        _ if packet
            .ip_payload()
            .is_some_and(|payload| payload.fragmented) =>
        {
            Contents::IpFragment
        }
        _ => Contents::Other,
    }
}

/// RFC 2516 section 4: six bytes of header come before the PPP frame.
fn pppoe(packet: &[u8]) -> Option<LaxSlicedPacket<'_>> {
    ppp(packet.get(6..)?)
}

/// Protocols 0x0021 and 0x0057 are IPv4 and IPv6. RFC 1661 section 6.5 lets the zero be left out.
fn ppp(frame: &[u8]) -> Option<LaxSlicedPacket<'_>> {
    match frame {
        [0, 0x21 | 0x57, ip @ ..] | [0x21 | 0x57, ip @ ..] => LaxSlicedPacket::from_ip(ip).ok(),
        _ => None,
    }
}
