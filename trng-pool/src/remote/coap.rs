//! As much of CoAP's message format (RFC 7252 section 3) as one GET needs.

const VERSION: u8 = 1;
const PAYLOAD_MARKER: u8 = 0xff;

pub(super) const EMPTY: u8 = 0;
const GET: u8 = 1;
pub(super) const CONTENT: u8 = 2 << 5 | 5;
/// RFC 8516.
pub(super) const TOO_MANY_REQUESTS: u8 = 4 << 5 | 29;
pub(super) const SERVICE_UNAVAILABLE: u8 = 5 << 5 | 3;

const URI_PATH: u8 = 11;
const CONTENT_FORMAT: u16 = 12;
const MAX_AGE: u16 = 14;
pub(super) const OCTET_STREAM: u32 = 42;

const RESOURCE: &[u8; 7] = b"entropy";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Confirmable = 0,
    NonConfirmable = 1,
    Acknowledgement = 2,
    Reset = 3,
}

/// A datagram for the server. It holds nothing secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Datagram {
    bytes: [u8; Self::MAX_LEN],
    len: u8,
}

impl Datagram {
    const MAX_LEN: usize = 25;

    /// What to send.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len.into()).unwrap_or_default()
    }

    /// A confirmable `GET /entropy/{count}`, for a count of 1 to 9999.
    pub(super) fn request(id: u16, token: [u8; 8], count: u16) -> Self {
        let digits =
            [count / 1000, count / 100, count / 10, count].map(|it| b'0' + (it % 10) as u8);
        let zeros = digits.iter().take_while(|&&digit| digit == b'0').count();
        let digits = digits.get(zeros..).unwrap_or_default();
        let mut datagram = Self::empty(Kind::Confirmable, id);
        datagram.bytes[0] |= token.len() as u8;
        datagram.bytes[1] = GET;
        datagram.push(&token);
        datagram.push(&[URI_PATH << 4 | RESOURCE.len() as u8]);
        datagram.push(RESOURCE);
        datagram.push(&[digits.len() as u8]);
        datagram.push(digits);
        datagram
    }

    pub(super) fn empty(kind: Kind, id: u16) -> Self {
        let mut datagram = Self {
            bytes: [0; Self::MAX_LEN],
            len: 0,
        };
        datagram.push(&[VERSION << 6 | (kind as u8) << 4, EMPTY]);
        datagram.push(&id.to_be_bytes());
        datagram
    }

    fn push(&mut self, bytes: &[u8]) {
        for (to, &from) in self.bytes.iter_mut().skip(self.len.into()).zip(bytes) {
            *to = from;
            self.len += 1;
        }
    }
}

/// A well-formed message, with what a client needs of its options.
pub(super) struct Message<'a> {
    pub(super) kind: Kind,
    pub(super) code: u8,
    pub(super) id: u16,
    pub(super) token: &'a [u8],
    pub(super) format: Option<u32>,
    pub(super) max_age: Option<u32>,
    /// The client knows none, so it must reject the message (section 5.4.1).
    pub(super) has_critical_option: bool,
    pub(super) payload: &'a [u8],
}

impl<'a> Message<'a> {
    pub(super) fn parse(datagram: &'a [u8]) -> Option<Self> {
        let (&[first, code, high, low], rest) = datagram.split_first_chunk()?;
        let (token, mut rest) = rest.split_at_checked(usize::from(first & 15))?;
        if first >> 6 != VERSION || token.len() > 8 || (code == EMPTY && datagram.len() > 4) {
            return None;
        }
        let mut message = Self {
            kind: match first >> 4 & 3 {
                0 => Kind::Confirmable,
                1 => Kind::NonConfirmable,
                2 => Kind::Acknowledgement,
                _ => Kind::Reset,
            },
            code,
            id: u16::from_be_bytes([high, low]),
            token,
            format: None,
            max_age: None,
            has_critical_option: false,
            payload: &[],
        };
        let mut number = 0u16;
        while let Some(&head) = rest.split_off_first() {
            if head == PAYLOAD_MARKER {
                message.payload = rest;
                return (!rest.is_empty()).then_some(message);
            }
            let delta = extended(head >> 4, &mut rest)?;
            let len = extended(head & 15, &mut rest)?;
            let value = rest.split_off(..usize::from(len))?;
            number = number.checked_add(delta)?;
            // A value that is too long, or a repeat, counts as unknown (sections 5.4.3 and 5.4.5).
            match (number, delta, len) {
                (CONTENT_FORMAT, 1.., ..=2) => message.format = Some(uint(value)),
                (MAX_AGE, 1.., ..=4) => message.max_age = Some(uint(value)),
                _ => message.has_critical_option |= number & 1 == 1,
            }
        }
        Some(message)
    }
}

/// An option's delta or length (section 3.1).
fn extended(nibble: u8, rest: &mut &[u8]) -> Option<u16> {
    let (len, offset) = match nibble {
        ..13 => (0, nibble.into()),
        13 => (1, 13),
        14 => (2, 269),
        _ => return None,
    };
    u16::try_from(uint(rest.split_off(..len)?) + offset).ok()
}

fn uint(bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .fold(0, |value, &byte| value << 8 | u32::from(byte))
}
