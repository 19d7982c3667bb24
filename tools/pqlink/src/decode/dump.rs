//! Datagrams as text: one to a line, as firmware logs them, or in rows behind offsets, as `xxd`,
//! `hexdump`, `od`, Wireshark and `tcpdump -X` print them. There, offset 0 begins a datagram.

use anyhow::{Result, ensure};
use hybrid_kem::wire::Packet;
use pcap_parser::Linktype;

use super::capture::{Contents, Frame, Visit, unwrap};
use crate::entropy::capture::dump::{Style, recognise};

/// The shortest datagram is a FRAG with one byte of data. Shorter runs of digits are times,
/// lengths and ids.
const SHORTEST: usize = 25;

/// Shows `visit` each datagram, and returns the warnings.
pub(super) fn read(text: &str, visit: Visit<'_>) -> Result<Vec<String>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut warnings = Vec::new();
    let datagrams = match recognise(&text) {
        Some(style) => rows(&text, style)?,
        None => wrapped(&text).unwrap_or_else(|| lines(&text, &mut warnings)),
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
    Ok(warnings)
}

fn rows(text: &str, style: Style) -> Result<Vec<(usize, Vec<u8>)>> {
    let mut datagrams: Vec<(usize, Vec<u8>)> = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        ensure!(
            line.trim() != "*",
            "line {number}: `*` hides rows; dump with -v"
        );
        match (style.row(line), datagrams.last_mut()) {
            (None, _) => {}
            (Some((0, bytes)), _) => datagrams.push((number, bytes)),
            // A closing offset shows whether the last 16-bit word was padded.
            (Some((offset, bytes)), Some((_, datagram)))
                if bytes.is_empty() && datagram.len().checked_sub(1) == Some(offset) =>
            {
                datagram.pop();
            }
            (Some((_, bytes)), _) if bytes.is_empty() => {}
            (Some((offset, bytes)), last) => {
                let datagram = last.map(|last| &mut last.1).filter(|it| it.len() == offset);
                ensure!(
                    datagram.is_some(),
                    "line {number}: the offset does not follow from the row before; \
                     a row is missing or damaged"
                );
                datagram.into_iter().for_each(|it| it.extend(&bytes));
            }
        }
    }
    Ok(datagrams)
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

fn lines(text: &str, warnings: &mut Vec<String>) -> Vec<(usize, Vec<u8>)> {
    let (mut datagrams, mut skipped) = (Vec::new(), Vec::new());
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        match longest_run(line) {
            _ if line.is_empty() || line.starts_with('#') => {}
            bytes if bytes.len() >= SHORTEST => datagrams.push((number, bytes)),
            _ => skipped.push(number),
        }
    }
    warnings.extend(skipped.first().map(|first| {
        let count = skipped.len();
        format!("skipped {count} lines that hold no whole datagram, the first at line {first}")
    }));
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
