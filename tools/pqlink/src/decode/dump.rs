//! Datagrams as text: one to a line, as firmware logs them, or in rows behind offsets, as `xxd`,
//! `hexdump`, `od`, Wireshark and `tcpdump -X` print them. There, offset 0 begins a datagram.

use anyhow::{Result, bail, ensure};
use hybrid_kem::wire::Packet;
use pcap_parser::Linktype;

use super::capture::{Contents, Frame, Visit, unwrap};
use crate::hexdump;

/// The shortest datagram is a FRAG with one byte of data. Shorter runs of digits are times,
/// lengths and ids.
const SHORTEST: usize = 25;

/// Shows `visit` each datagram, and returns the warnings.
pub(super) fn read(text: &str, visit: Visit<'_>) -> Result<Vec<String>> {
    let mut skipped = Vec::new();
    let datagrams = match hexdump::read(text)? {
        Some(dump) => {
            // There the offsets count on through each direction, and hide where datagrams end.
            let title = text.lines().position(|it| it.starts_with("Follow: "));
            if let Some(line) = dump.uneven.or(title.map(|index| index + 1)) {
                bail!(
                    "line {line}: the rows run on from one datagram into the next, as when \
                     Wireshark follows a stream; save the capture itself, or follow it as `raw`"
                );
            }
            skipped = dump.skipped;
            dump.blocks
        }
        None => wrapped(text).unwrap_or_else(|| lines(text, &mut skipped)),
    };
    ensure!(
        !datagrams.is_empty(),
        "it is not a pcap or pcapng file, and holds no datagram in hex"
    );
    for (number, bytes) in datagrams {
        // No pqlink datagram begins as an IP packet does, and one that has an Ethernet, IP and UDP
        // header where its ciphertext should be does not happen.
        let mut layers = [Linktype::ETHERNET, Linktype::RAW].into_iter();
        let inner = layers.find_map(|link| match unwrap(link, &bytes) {
            Contents::Udp(route, payload) => Some((Some(route), payload)),
            _ => None,
        });
        let (route, payload) = inner.unwrap_or((None, bytes));
        visit(Frame {
            number,
            seconds: None,
            route,
            payload: &payload,
        })?;
    }
    let count = skipped.len();
    let warning =
        |first| format!("skipped {count} lines that hold no datagram, the first at line {first}");
    Ok(skipped.first().map(warning).into_iter().collect())
}

/// `xxd -p` breaks its lines after 30 bytes, so there only a shorter line ends a datagram.
fn wrapped(text: &str) -> Option<Vec<(usize, Vec<u8>)>> {
    const WIDTH: usize = 30;
    let (mut datagrams, mut open, mut broken) = (Vec::<(usize, Vec<u8>)>::new(), false, false);
    for (line, number) in text.lines().zip(1..) {
        let bytes = hex::decode(line.trim())
            .ok()
            .filter(|it| it.len() <= WIDTH)?;
        let continues = std::mem::replace(&mut open, bytes.len() == WIDTH);
        // A log of short records has short lines too, but each of those is a datagram.
        broken |= continues && !bytes.is_empty() && Packet::parse(&bytes).is_err();
        match datagrams.last_mut() {
            Some((_, datagram)) if continues => datagram.extend(bytes),
            _ if bytes.is_empty() => {}
            _ => datagrams.push((number, bytes)),
        }
    }
    broken.then_some(datagrams)
}

fn lines(text: &str, skipped: &mut Vec<usize>) -> Vec<(usize, Vec<u8>)> {
    let mut datagrams = Vec::new();
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        match longest_run(line) {
            _ if line.is_empty() => {}
            bytes if bytes.len() >= SHORTEST && !line.starts_with('#') => {
                datagrams.push((number, bytes))
            }
            _ => skipped.push(number),
        }
    }
    datagrams
}

/// The bytes of a log line, without the time or label before them.
///
/// They are one unbroken word; or else the longest series of one-byte words, where a bracket or a
/// colon and a space end a series.
fn longest_run(line: &str) -> Vec<u8> {
    let line = line.replace("0x", "").replace("\\x", "");
    let words = line.split(|c: char| !c.is_ascii_alphanumeric());
    let unbroken = words
        .filter_map(|word| hex::decode(word).ok())
        .max_by_key(Vec::len);
    let (mut best, mut run) = (unbroken.unwrap_or_default(), Vec::new());
    for part in line
        .split(['[', ']', '(', ')', '{', '}', '=', '<', '>'])
        .flat_map(|it| it.split(": "))
    {
        let words = part.split(|c: char| c.is_whitespace() || ",;:-\"'".contains(c));
        for word in words.filter(|word| !word.is_empty()).chain(["end"]) {
            match u8::from_str_radix(word, 16)
                .ok()
                .filter(|_| word.len() <= 2)
            {
                Some(byte) => run.push(byte),
                None if run.len() > best.len() => best = std::mem::take(&mut run),
                None => run.clear(),
            }
        }
    }
    best
}
