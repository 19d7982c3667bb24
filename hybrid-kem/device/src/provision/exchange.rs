//! The datagrams between a production line and a device.

use core::fmt;

use hybrid_kem::{Kem, NodeId};

use crate::Error;
use crate::codec::{Reader, checked, checksum};

/// Its first byte is no packet type of the link's, and its last is the version.
const MAGIC: &[u8; 4] = b"pqp\x01";
/// The bytes of a bundle in every [`Request::Write`] but the last, which may have fewer.
pub const WRITE_LEN: usize = 256;
/// The longest request.
pub const MAX_REQUEST_LEN: usize = 17 + WRITE_LEN;
/// The longest reply, which is that of a device with an ML-KEM-1024 key.
pub const MAX_REPLY_LEN: usize = 18 + Kem::MlKem1024.public_key_len();

/// From the line to the device. Each draws one [`Reply`], and may be repeated until that has come.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request<'a> {
    /// Asks for [`Reply::Identity`], and forgets any part of a bundle that has been written.
    Identify,
    /// Part of a [`Bundle`](super::Bundle). It draws [`Reply::Written`].
    Write {
        /// The whole bundle's length.
        total: u32,
        /// Where in it these bytes lie.
        offset: u32,
        /// [`WRITE_LEN`] bytes, or the rest.
        bytes: &'a [u8],
    },
    /// Has the device check the bundle and take it. It draws [`Reply::Installed`].
    Install,
}

/// From the device to the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply<'a> {
    /// Who the device is.
    Identity {
        /// The id that it proposes, such as its MAC address. Its credential decides.
        id: NodeId,
        /// The KEM of its key.
        kem: Kem,
        /// The public half of the key that it has made.
        public_key: &'a [u8],
    },
    /// How much of the bundle it has, which is the offset that it needs next.
    Written(u32),
    /// It is provisioned under this id.
    Installed(NodeId),
    /// Why it has not done as it was asked.
    Refused(Error),
}

impl<'a> Request<'a> {
    /// Reads a datagram. `None` is noise, or a datagram of another kind.
    pub fn parse(datagram: &'a [u8]) -> Option<Self> {
        let mut reader = open(datagram)?;
        match reader.u8()? {
            1 => Some(Self::Identify),
            2 => Some(Self::Write {
                total: reader.u32()?,
                offset: reader.u32()?,
                bytes: reader.0,
            }),
            3 => Some(Self::Install),
            _ => None,
        }
    }

    /// Writes the datagram, unless `out` is too short for it.
    pub fn encode<'o>(&self, out: &'o mut [u8]) -> Option<&'o [u8]> {
        match *self {
            Self::Identify => seal(out, &[&[1]]),
            Self::Write {
                total,
                offset,
                bytes,
            } => seal(
                out,
                &[&[2], &total.to_be_bytes(), &offset.to_be_bytes(), bytes],
            ),
            Self::Install => seal(out, &[&[3]]),
        }
    }
}

impl<'a> Reply<'a> {
    /// Reads a datagram. `None` is noise, or a datagram of another kind.
    pub fn parse(datagram: &'a [u8]) -> Option<Self> {
        let mut reader = open(datagram)?;
        match reader.u8()? {
            0x81 => {
                let (id, kem) = (reader.u64()?.into(), Kem::from_byte(reader.u8()?)?);
                let public_key = reader.bytes(kem.public_key_len())?;
                Some(Self::Identity {
                    id,
                    kem,
                    public_key,
                })
            }
            0x82 => Some(Self::Written(reader.u32()?)),
            0x83 => Some(Self::Installed(reader.u64()?.into())),
            0x84 => Some(Self::Refused(Error::from_code(reader.u8()?))),
            _ => None,
        }
    }

    /// Writes the datagram, unless `out` is too short for it.
    pub fn encode<'o>(&self, out: &'o mut [u8]) -> Option<&'o [u8]> {
        match *self {
            Self::Identity {
                id,
                kem,
                public_key,
            } => seal(out, &[&[0x81], &id.to_bytes(), &[kem as u8], public_key]),
            Self::Written(len) => seal(out, &[&[0x82], &len.to_be_bytes()]),
            Self::Installed(id) => seal(out, &[&[0x83], &id.to_bytes()]),
            Self::Refused(error) => seal(out, &[&[0x84, error.code()]]),
        }
    }
}

fn open(datagram: &[u8]) -> Option<Reader<'_>> {
    checked(datagram)?.strip_prefix(MAGIC).map(Reader)
}

fn seal<'o>(out: &'o mut [u8], fields: &[&[u8]]) -> Option<&'o [u8]> {
    let mut len = 0;
    for field in [&MAGIC[..]].iter().chain(fields) {
        out.get_mut(len..len + field.len())?.copy_from_slice(field);
        len += field.len();
    }
    let (body, sum) = out.get_mut(..len + 4)?.split_last_chunk_mut()?;
    *sum = checksum(body);
    out.get(..len + 4)
}

/// A bundle holds the fleet's root, so its bytes are left out.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Identify => f.write_str("Identify"),
            Self::Write { offset, total, .. } => write!(f, "Write(at {offset} of {total})"),
            Self::Install => f.write_str("Install"),
        }
    }
}
