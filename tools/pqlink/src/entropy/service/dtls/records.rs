//! As much of DTLS 1.3's record layer (RFC 9147 section 4) as sorting datagrams needs.

const HANDSHAKE: u8 = 22;
const ACK: u8 = 26;
const CLIENT_HELLO: u8 = 1;
const HANDSHAKE_EPOCH: u8 = 2;

/// Whether the first record is encrypted, and so has the unified header.
pub(crate) fn is_encrypted(datagram: &[u8]) -> bool {
    matches!(datagram, [0x20..=0x3f, ..])
}

/// The client's random, if the first record is the start of a handshake's first ClientHello.
pub(crate) fn hello_random(datagram: &[u8]) -> Option<[u8; 32]> {
    match datagram.split_at_checked(13)? {
        // Epoch 0, then message number 0 at offset 0 (section 5.2).
        ([HANDSHAKE, 0xfe, _, 0, 0, ..], [CLIENT_HELLO, _, _, _, 0, 0, 0, 0, 0, rest @ ..]) => {
            // After the fragment's length and the legacy version.
            rest.get(3 + 2..)?.first_chunk().copied()
        }
        _ => None,
    }
}

/// The datagram without its ACKs, or anything that follows a malformed record.
///
/// After a loss a client may acknowledge part of the server's flight (section 7.1). OpenSSL 4.1.0
/// has no transition for that before the client's Finished, and aborts with "unexpected message".
/// An encrypted ACK shows by its length, 19 + 16n bytes, where a Finished has 61 or 77. That holds
/// for 16-byte tags, no padding, no connection id and no client certificate.
pub(crate) fn without_acks(mut datagram: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    while let Some((header, len)) = lengths(datagram)
        && let Some(record) = datagram.split_off(..header + len)
    {
        let is_ack = match is_encrypted(record) {
            true => record[0] & 3 == HANDSHAKE_EPOCH && len % 16 == 3,
            false => record[0] == ACK,
        };
        kept.extend(record.iter().filter(|_| !is_ack));
    }
    kept
}

/// Of the first record's header and of its body.
fn lengths(datagram: &[u8]) -> Option<(usize, usize)> {
    let (first, encrypted) = (*datagram.first()?, is_encrypted(datagram));
    let before_length = match encrypted {
        true => 2 + usize::from(first & 0x08 != 0),
        false => 11,
    };
    let rest = datagram.get(before_length..)?;
    if encrypted && first & 0x04 == 0 {
        return Some((before_length, rest.len()));
    }
    Some((
        before_length + 2,
        u16::from_be_bytes(*rest.first_chunk()?).into(),
    ))
}
