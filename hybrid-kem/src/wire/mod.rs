//! The packets' clear fields, for tools that show or route traffic without keys.
//!
//! Nothing that this module returns has been authenticated. `docs/reference/protocol.md` gives the layouts.

mod control;
mod recovery;

pub(crate) use self::control::{Control, Terms};
pub use self::recovery::{Answer, Lacking, Missing, Query};
use crate::bytes::{Reader, join, put};
use crate::{DropReason, HEADER_LEN, MIN_MTU, NodeId, Suite, TAG_LEN};

const HELLO: u8 = 0x01;
const COOKIE: u8 = 0x02;
const OPEN: u8 = 0x03;
const FRAG: u8 = 0x04;
const QUERY: u8 = 0x05;
const HERE: u8 = 0x06;
const GONE: u8 = 0x07;
const MISSING: u8 = 0x08;
const DATA: u8 = RecordType::Data as u8;
const CONTROL: u8 = RecordType::Control as u8;
const FRAMES: u8 = RecordType::Frames as u8;

/// The length of HELLO and of COOKIE, which is no longer so that a node amplifies nothing.
pub(crate) const HELLO_LEN: usize = 48;
pub(crate) const OPEN_LEN: usize = 56;
pub(crate) const FRAG_HEADER_LEN: usize = 8;

/// One datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packet<'a> {
    /// The initiator asks for a cookie.
    Hello(Hello),
    /// The responder's stateless answer.
    Cookie(Cookie),
    /// The initiator asks for a slot.
    Open(Open),
    /// A piece of a handshake message.
    Fragment(Fragment<'a>),
    /// A record of data, of messages or of the protocol's own.
    Record(Header),
    /// A node asks whether its peer still has their session or slot.
    Query(Query),
    /// HERE or GONE.
    Answer(Answer),
    /// A node names the pieces of a handshake message that it lacks.
    Missing(Missing<'a>),
}

/// A record's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordType {
    Data = 0x10,
    Control = 0x11,
    /// The message layer's frames.
    Frames = 0x12,
}

/// The body of HELLO, which OPEN repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hello {
    /// The suite offered.
    pub suite: Suite,
    /// The initiator's MTU.
    pub mtu: u16,
    /// The initiator's session id.
    pub sid: u32,
    /// Who dials.
    pub initiator: NodeId,
    /// Who is dialled.
    pub responder: NodeId,
    pub(crate) nonce: [u8; 8],
}

/// The fields of COOKIE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cookie {
    /// The suite accepted.
    pub suite: Suite,
    /// The responder's MTU.
    pub mtu: u16,
    /// The session id from HELLO.
    pub initiator_sid: u32,
    /// The responder's session id.
    pub responder_sid: u32,
    pub(crate) t: u32,
    pub(crate) cookie: [u8; 16],
}

/// The fields of OPEN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Open {
    /// The body of the HELLO that drew the cookie.
    pub hello: Hello,
    /// The session id from COOKIE.
    pub responder_sid: u32,
    pub(crate) t: u32,
}

/// A piece of a Noise message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fragment<'a> {
    /// The message, counted from 1.
    pub number: u8,
    /// Where `data` lies in it.
    pub offset: u16,
    /// The receiver's session id.
    pub sid: u32,
    /// The bytes.
    pub data: &'a [u8],
}

/// The header of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// Whether the record belongs to the protocol rather than the application.
    pub control: bool,
    /// Whether the record belongs to the message layer.
    pub messages: bool,
    /// The epoch whose key protects it.
    pub epoch: u16,
    /// The receiver's session id.
    pub sid: u32,
    /// The sender's counter in that epoch.
    pub counter: u32,
}

/// The length of a Noise message, counted from 1, if the suite's pattern has one by that number.
pub fn message_len(suite: Suite, number: u8) -> Option<usize> {
    Some(crate::noise::message_len(suite, number)).filter(|&len| len > 0)
}

impl<'a> Packet<'a> {
    /// Reads a datagram's clear fields.
    ///
    /// # Errors
    /// If its type, length, suite, MTU or a reserved field is one that a node would drop.
    #[inline]
    pub fn parse(datagram: &'a [u8]) -> Result<Self, DropReason> {
        let (&kind, rest) = datagram.split_first().ok_or(DropReason::Malformed)?;
        let fields = rest
            .split_last_chunk::<TAG_LEN>()
            .map(|(fields, _)| Reader(fields));
        match (kind, fields) {
            (DATA..=FRAMES, Some(mut fields)) => Header::read(kind, &mut fields)
                .map(Self::Record)
                .ok_or(DropReason::Malformed),
            (HELLO..=FRAG, Some(fields)) => Self::handshake(kind, fields),
            (QUERY, Some(fields)) => Query::read(fields)
                .map(Self::Query)
                .ok_or(DropReason::Malformed),
            (HERE | GONE, Some(fields)) => Answer::read(kind, fields)
                .map(Self::Answer)
                .ok_or(DropReason::Malformed),
            (MISSING, Some(fields)) => Missing::read(fields)
                .map(Self::Missing)
                .ok_or(DropReason::Malformed),
            (HELLO..=MISSING | DATA..=FRAMES, None) => Err(DropReason::Malformed),
            _ => Err(DropReason::UnknownType),
        }
    }

    fn handshake(kind: u8, mut fields: Reader<'a>) -> Result<Self, DropReason> {
        let len = 1 + fields.0.len() + TAG_LEN;
        if kind == FRAG {
            return Fragment::read(fields)
                .map(Self::Fragment)
                .ok_or(DropReason::Malformed);
        } else if len != if kind == OPEN { OPEN_LEN } else { HELLO_LEN } {
            return Err(DropReason::Malformed);
        }
        let suite = fields
            .u8()
            .and_then(Suite::from_byte)
            .ok_or(DropReason::WrongSuite)?;
        let mtu = fields
            .u16()
            .filter(|&mtu| mtu >= MIN_MTU)
            .ok_or(DropReason::BadMtu)?;
        let mut rest = || {
            let sid = fields.u32()?;
            if kind == COOKIE {
                let (responder_sid, t, cookie) = (fields.u32()?, fields.u32()?, *fields.array()?);
                let initiator_sid = sid;
                return Some(Self::Cookie(Cookie {
                    suite,
                    mtu,
                    initiator_sid,
                    responder_sid,
                    t,
                    cookie,
                }));
            }
            let (initiator, responder) = (fields.u64()?.into(), fields.u64()?.into());
            let hello = Hello {
                suite,
                mtu,
                sid,
                initiator,
                responder,
                nonce: *fields.array()?,
            };
            Some(match kind {
                OPEN => Self::Open(Open {
                    hello,
                    responder_sid: fields.u32()?,
                    t: fields.u32()?,
                }),
                _ => Self::Hello(hello),
            })
        };
        rest().ok_or(DropReason::Malformed)
    }
}

/// Room for the tag at the end of a packet.
const UNSIGNED: [u8; TAG_LEN] = [0; TAG_LEN];

impl Hello {
    pub(crate) fn body(&self) -> [u8; 31] {
        join![
            [self.suite.to_byte()],
            self.mtu.to_be_bytes(),
            self.sid.to_be_bytes(),
            self.initiator.to_bytes(),
            self.responder.to_bytes(),
            self.nonce
        ]
    }

    pub(crate) fn encode(&self) -> [u8; HELLO_LEN] {
        join![[HELLO], self.body(), UNSIGNED]
    }
}

impl Cookie {
    pub(crate) fn encode(&self) -> [u8; HELLO_LEN] {
        join![
            [COOKIE, self.suite.to_byte()],
            self.mtu.to_be_bytes(),
            self.initiator_sid.to_be_bytes(),
            self.responder_sid.to_be_bytes(),
            self.t.to_be_bytes(),
            self.cookie,
            UNSIGNED
        ]
    }

    /// The Noise prologue, from which the fragment key also comes.
    pub(crate) fn prologue(&self, hello: &Hello) -> [u8; 69] {
        join![
            *b"pqlink1 open",
            hello.body(),
            self.mtu.to_be_bytes(),
            self.responder_sid.to_be_bytes(),
            self.t.to_be_bytes(),
            self.cookie
        ]
    }
}

impl Open {
    pub(crate) fn encode(&self) -> [u8; OPEN_LEN] {
        let (sid, t) = (self.responder_sid.to_be_bytes(), self.t.to_be_bytes());
        join![[OPEN], self.hello.body(), sid, t, UNSIGNED]
    }
}

impl<'a> Fragment<'a> {
    fn read(mut fields: Reader<'a>) -> Option<Self> {
        let (number, offset, sid) = (fields.u8()?, fields.u16()?, fields.u32()?);
        (!fields.0.is_empty()).then_some(Self {
            number,
            offset,
            sid,
            data: fields.0,
        })
    }

    /// Writes the packet with room for its tag, and returns its length.
    pub(crate) fn encode(&self, out: &mut [u8]) -> usize {
        write_under_kf([FRAG, self.number], self.offset, self.sid, self.data, out)
    }
}

/// FRAG and MISSING have one layout, in which `field` is the offset or the size.
fn write_under_kf(kind: [u8; 2], field: u16, sid: u32, data: &[u8], out: &mut [u8]) -> usize {
    let header: [u8; FRAG_HEADER_LEN] = join![kind, field.to_be_bytes(), sid.to_be_bytes()];
    put(out, 0, &header) + put(out, FRAG_HEADER_LEN, data) + TAG_LEN
}

impl Header {
    #[inline]
    fn read(kind: u8, fields: &mut Reader<'_>) -> Option<Self> {
        let &[0, e0, e1, s0, s1, s2, s3, c0, c1, c2, c3] = fields.array()? else {
            return None;
        };
        Some(Self {
            control: kind == CONTROL,
            messages: kind == FRAMES,
            epoch: u16::from_be_bytes([e0, e1]),
            sid: u32::from_be_bytes([s0, s1, s2, s3]),
            counter: u32::from_be_bytes([c0, c1, c2, c3]),
        })
    }

    #[inline]
    pub(crate) fn encode(kind: RecordType, epoch: u16, sid: u32, counter: u32) -> [u8; HEADER_LEN] {
        join![
            [kind as u8, 0],
            epoch.to_be_bytes(),
            sid.to_be_bytes(),
            counter.to_be_bytes()
        ]
    }
}

/// A fragment of a Noise message, whether FRAG or a control record carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Piece<'a> {
    pub(crate) number: u8,
    pub(crate) offset: u16,
    pub(crate) data: &'a [u8],
}
