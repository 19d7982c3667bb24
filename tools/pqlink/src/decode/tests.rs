use std::cell::RefCell;
use std::fmt::Write;
use std::rc::Rc;
use std::time::Duration;

use etherparse::PacketBuilder;
use hybrid_kem::provider::Software;
use hybrid_kem::sim::{Network, address};
use hybrid_kem::{Config, KeySet, Link, NodeId, Peer, Root};

const UP: &str = "up: 1 records from the initiator and 1 back";
const BYTE_ORDERS: [fn(u32) -> [u8; 4]; 2] = [u32::to_le_bytes, u32::to_be_bytes];

/// HELLO, COOKIE, OPEN, two fragments each way, CONFIRM and ACK, from two real nodes.
fn handshake() -> Vec<Vec<u8>> {
    let root = Root::private(&[7; 32]).unwrap();
    let keys = KeySet::psk("psk-mlkem512-chacha".parse().unwrap(), &root).unwrap();
    let (a, b, mut network) = (NodeId::from(1), NodeId::from(2), Network::new(1));
    for (n, id, peer) in [(0, a, Peer::dial(b, address(1))), (1, b, Peer::accept(a))] {
        let mut link = Link::<Software>::default();
        link.configure(Config::new(id).with_mtu(576), peer, [keys.clone()])
            .unwrap();
        network.add(address(n), link);
    }
    let heard = Rc::new(RefCell::new(Vec::new()));
    let tap = heard.clone();
    network.set_tap(move |datagram| {
        tap.borrow_mut().push(datagram.bytes.clone());
        vec![Duration::ZERO]
    });
    network.run_for(Duration::from_secs(1));
    heard.take()
}

fn decode(bytes: impl AsRef<[u8]>) -> (String, Vec<String>) {
    let mut out = Vec::new();
    let warnings = super::decode(bytes.as_ref(), None, false, &mut out).unwrap();
    (String::from_utf8(out).unwrap(), warnings)
}

fn lines(datagrams: &[Vec<u8>], line: impl Fn(&[u8]) -> String) -> String {
    datagrams
        .iter()
        .map(|datagram| line(datagram) + "\n")
        .collect()
}

fn ethernet(datagram: &[u8]) -> Vec<u8> {
    let builder = PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4([192, 0, 2, 1], [192, 0, 2, 2], 64);
    let mut frame = Vec::new();
    builder.udp(5000, 4433).write(&mut frame, datagram).unwrap();
    frame
}

fn pcap(datagrams: &[Vec<u8>], word: fn(u32) -> [u8; 4], snap: usize) -> Vec<u8> {
    pcap_of(datagrams.iter().map(|it| ethernet(it)), word, snap)
}

fn pcap_of(
    frames: impl Iterator<Item = Vec<u8>>,
    word: fn(u32) -> [u8; 4],
    snap: usize,
) -> Vec<u8> {
    let mut file = [0xa1b2_c3d4, 0, 0, 0, snap as u32, 1].map(word).concat();
    for (n, frame) in (0..).zip(frames) {
        let kept = &frame[..frame.len().min(snap)];
        file.extend(
            [n, 500_000, kept.len() as u32, frame.len() as u32]
                .map(word)
                .concat(),
        );
        file.extend(kept);
    }
    file
}

fn pcapng(datagrams: &[Vec<u8>], word: fn(u32) -> [u8; 4]) -> Vec<u8> {
    // Two 16-bit fields, 1 and 0: the version, and also Ethernet's link type with its padding.
    let one = if word(1)[0] == 1 { 1 } else { 1 << 16 };
    let block = |kind: u32, fields: &[u32], data: &[u8]| {
        let len = (12 + 4 * fields.len() + data.len().next_multiple_of(4)) as u32;
        let words = [&[kind, len], fields].concat().into_iter();
        let mut block = Vec::from_iter(words.flat_map(word).chain(data.iter().copied()));
        block.resize(len as usize - 4, 0);
        [block, word(len).into()].concat()
    };
    let mut file = block(0x0a0d_0d0a, &[0x1a2b_3c4d, one, u32::MAX, u32::MAX], &[]);
    file.extend(block(1, &[one, 0], &[]));
    for (n, frame) in (0..).zip(datagrams.iter().map(|it| ethernet(it))) {
        let len = frame.len() as u32;
        file.extend(block(6, &[0, 0, n * 1_000_000, len, len], &frame));
    }
    file
}

#[test]
fn a_handshake_cut_at_any_datagram_is_said_to_stop_there() {
    let datagrams = handshake();
    let outcomes = [
        "stopped at HELLO: 1 sent",
        "stopped at COOKIE",
        "stopped at message 1: 0 of its 816 bytes",
        "stopped at message 1: 544 of its 816 bytes",
        "stopped at message 2: 0 of its 784 bytes",
        "stopped at message 2: 544 of its 784 bytes",
        "the initiator found it not authentic",
        "no record came back",
        UP,
    ];
    assert_eq!(datagrams.len(), outcomes.len());
    for (last, outcome) in outcomes.into_iter().enumerate() {
        let (report, _) = decode(lines(&datagrams[..=last], |it| hex::encode(it)));
        assert!(report.contains(outcome), "{report}");
    }
}

#[test]
fn every_kind_of_capture_gives_the_same_report() {
    let mut datagrams = handshake();
    let whole = pcap(&datagrams, u32::to_le_bytes, 65_535);
    let expected = decode(&whole);
    let line = "    3      2.000  192.0.2.1:5000 > 192.0.2.2:4433     56 B  OPEN";
    assert!(
        expected.0.contains(line) && expected.0.contains(UP),
        "{}",
        expected.0
    );
    assert_eq!(decode(pcap(&datagrams, u32::to_be_bytes, 128)), expected);
    for word in BYTE_ORDERS {
        assert_eq!(decode(pcapng(&datagrams, word)), expected);
    }

    let (report, warnings) = decode(&whole[..whole.len() - 1]);
    assert!(report.contains("no record came back"));
    assert_eq!(warnings, ["the file is cut short or damaged after frame 8"]);

    let joined = datagrams.remove(4);
    datagrams[3].extend(joined);
    let (report, _) = decode(pcapng(&datagrams, u32::to_le_bytes));
    assert!(
        report.contains("message 1, bytes 544..816 of 816"),
        "{report}"
    );
}

#[test]
fn blocks_without_packets_are_stepped_over_unless_they_are_too_short() {
    let datagrams = handshake();
    for word in BYTE_ORDERS {
        let whole = pcapng(&datagrams, word);
        let (report, _) = decode(&whole);
        let (section, packets) = whole.split_at(28);
        // Names, statistics, secrets, a vendor's own, and the process information that macOS adds.
        for kind in [4, 5, 10, 0xbad, 0x8000_0001] {
            let block = |len: u32| [kind, len, 0, len].map(word).concat();
            let with_block = decode([section, &block(16), packets].concat());
            assert_eq!(with_block, (report.clone(), vec![]));
            for len in 0..12 {
                let warning = "the file is cut short or damaged after frame 9";
                let damaged = decode([&whole[..], &block(len)].concat());
                assert_eq!(damaged, (report.clone(), vec![warning.into()]));
            }
        }
    }
}

#[test]
fn every_kind_of_dump_gives_the_same_summary() {
    let datagrams = handshake();
    let rows = |bytes: &[u8]| {
        let mut text = String::from("12:00:00.000 IP a > b: UDP\n");
        for (row, bytes) in bytes.chunks(16).enumerate() {
            let groups = Vec::from_iter(bytes.chunks(2).map(hex::encode)).join(" ");
            writeln!(text, "\t0x{:04x}:  {groups:39}  cafe....", 16 * row).unwrap();
        }
        text
    };
    let spaced = |bytes: &[u8]| Vec::from_iter(bytes.chunks(1).map(hex::encode)).join(" ");
    for text in [
        lines(&datagrams, |it| format!("12:00:01 tx 48: {}\r", spaced(it))),
        lines(&datagrams, |it| format!("0.25 [DEBUG] sent {it:x?}")),
        lines(&datagrams, |it| {
            format!("rx,48,0x{}", hex::encode_upper(it))
        }),
        lines(&datagrams, |it| {
            it.chunks(30).map(|it| hex::encode(it) + "\n").collect()
        }),
        lines(&datagrams, rows),
        lines(&datagrams, |it| rows(&ethernet(it))),
        lines(&datagrams, |it| rows(&ethernet(it)[14..])),
    ] {
        let (report, warnings) = decode(&text);
        assert!(
            report.contains(UP) && !report.contains('?'),
            "{text}\n{report}"
        );
        let titles = text.matches("IP a > b").count();
        let expected = format!("skipped {titles} lines that hold no datagram, the first at line 1");
        assert_eq!(warnings, Vec::from_iter((titles > 0).then_some(expected)));
    }
    let damaged = lines(&datagrams, rows).replacen("\t0x0010", "lost", 2);
    let error = super::decode(damaged.as_bytes(), None, true, &mut Vec::new());
    assert!(error.unwrap_err().to_string().contains("a row is missing"));
}

#[test]
fn vlan_tags_and_pppoe_are_unwrapped_and_other_frames_are_counted() {
    const VLAN: &[u8] = &[0x81, 0, 0, 7];
    const SERVICE_VLAN: &[u8] = &[0x88, 0xa8, 0, 9];
    const PPPOE: &[u8] = &[0x88, 0x64, 0x11, 0, 0, 1, 0, 0, 0, 0x21];
    const IPV4: &[u8] = &[8, 0];
    const ARP: &[u8] = &[8, 6];
    let datagrams = handshake();
    let (expected, _) = decode(pcap(&datagrams, u32::to_le_bytes, 65_535));
    for layers in [
        &[VLAN, IPV4][..],
        &[SERVICE_VLAN, VLAN, IPV4],
        &[PPPOE],
        &[VLAN, PPPOE],
    ] {
        let wrap = |datagram: &Vec<u8>, layers: &[u8]| {
            let frame = ethernet(datagram);
            [&frame[..12], layers, &frame[14..]].concat()
        };
        let frames = datagrams.iter().map(|it| wrap(it, &layers.concat()));
        let others = datagrams[..2].iter().map(|it| wrap(it, ARP));
        let (report, warnings) = decode(pcap_of(frames.chain(others), u32::to_le_bytes, 65_535));
        assert_eq!(report, expected);
        assert_eq!(warnings, ["skipped 2 frames that hold no UDP datagram"]);
    }
    let file = pcap(&datagrams, u32::to_le_bytes, 128);
    let warnings = super::decode(&file, Some(53), true, &mut Vec::new()).unwrap();
    assert_eq!(warnings, ["skipped 9 UDP datagrams on other ports"]);
}

#[test]
fn what_hides_its_datagrams_is_refused_by_name() {
    let (mut stream, mut offset) = (String::new(), 0);
    for row in handshake().iter().flat_map(|it| it.chunks(16)) {
        let bytes = Vec::from_iter(row.chunks(1).map(hex::encode)).join(" ");
        writeln!(stream, "{offset:08X}  {bytes}").unwrap();
        offset += row.len();
    }
    for (file, name) in [
        (stream.as_bytes(), "follows a stream"),
        (b"\x1f\x8b\x08\0\0\0", "gzip"),
    ] {
        let error = super::decode(file, None, true, &mut Vec::new()).unwrap_err();
        assert!(format!("{error:#}").contains(name), "{error:#}");
    }
}
