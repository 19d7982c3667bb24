//! The plaintexts of control records.

use super::{Lacking, Piece};
use crate::bytes::{Reader, put, write};

/// The plaintext of a control record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control<'a> {
    Request,
    /// INIT (message 1) or RESP (message 2) of the rekey that makes `epoch`.
    Rekey {
        epoch: u16,
        piece: Piece<'a>,
    },
    Confirm,
    Ack(Terms),
    Close,
    /// What the sender lacks of INIT or RESP.
    Missing {
        epoch: u16,
        lacking: Lacking<'a>,
    },
    /// A plaintext of this length, which tries whether the path carries it.
    Padding(usize),
    /// A PADDING record of this size has arrived.
    SizeAck(u16),
}

/// What a node says of itself in ACK. An ACK without these fields reads as all zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Terms {
    /// It has the message layer.
    pub(crate) messages: bool,
    /// Its hard key age and session age in units of 1,024 ms, or zero if it has not said.
    pub(crate) ages: [u32; 2],
}

impl Terms {
    /// `ages` are in milliseconds.
    pub(crate) fn new(messages: bool, ages: [u64; 2]) -> Self {
        Self {
            messages,
            ages: ages.map(|age| u32::try_from(age.div_ceil(1024)).unwrap_or(u32::MAX)),
        }
    }

    /// In milliseconds.
    #[inline]
    pub(crate) fn key_age(&self) -> u64 {
        millis(self.ages[0])
    }

    pub(crate) fn session_age(&self) -> u64 {
        millis(self.ages[1])
    }
}

#[inline]
fn millis(age: u32) -> u64 {
    if age == 0 {
        u64::MAX
    } else {
        u64::from(age) << 10
    }
}

impl<'a> Control<'a> {
    pub(crate) const REKEY_HEADER_LEN: usize = 4;

    pub(crate) fn parse(plaintext: &'a [u8]) -> Option<Self> {
        Some(match *plaintext {
            [0x01] => Self::Request,
            [kind @ (0x02 | 0x03), g0, g1, unit, ref data @ ..] => Self::Rekey {
                epoch: u16::from_be_bytes([g0, g1]),
                piece: Piece {
                    number: kind - 1,
                    offset: 32 * u16::from(unit),
                    data,
                },
            },
            [0x04] => Self::Confirm,
            [0x05, ref terms @ ..] => {
                let mut terms = Reader(terms);
                let messages = terms.u8().is_some_and(|flags| flags & 1 != 0);
                let ages = [(); 2].map(|()| terms.u32().unwrap_or(0));
                Self::Ack(Terms { messages, ages })
            }
            [0x06] => Self::Close,
            [0x07, g0, g1, number, s0, s1, ref bitmap @ ..] => Self::Missing {
                epoch: u16::from_be_bytes([g0, g1]),
                lacking: Lacking {
                    number,
                    size: u16::from_be_bytes([s0, s1]),
                    bitmap,
                },
            },
            [0x08, ..] => Self::Padding(plaintext.len()),
            [0x09, s0, s1] => Self::SizeAck(u16::from_be_bytes([s0, s1])),
            _ => return None,
        })
    }

    /// Writes the plaintext and returns its length, which is past the end of `out` if it does not fit.
    pub(crate) fn encode(&self, out: &mut [u8]) -> usize {
        match *self {
            Self::Request => put(out, 0, &[0x01]),
            Self::Rekey { epoch, piece } => {
                let unit = (piece.offset / 32) as u8;
                write(
                    out,
                    &[
                        &[piece.number + 1],
                        &epoch.to_be_bytes(),
                        &[unit],
                        piece.data,
                    ],
                )
            }
            Self::Confirm => put(out, 0, &[0x04]),
            Self::Ack(Terms { messages, ages }) => {
                let [key, session] = ages.map(u32::to_be_bytes);
                write(out, &[&[0x05, messages.into()], &key, &session])
            }
            Self::Close => put(out, 0, &[0x06]),
            Self::Missing { epoch, lacking } => {
                let Lacking {
                    number,
                    size,
                    bitmap,
                } = lacking;
                write(
                    out,
                    &[
                        &[0x07],
                        &epoch.to_be_bytes(),
                        &[number],
                        &size.to_be_bytes(),
                        bitmap,
                    ],
                )
            }
            Self::Padding(len) => {
                out.iter_mut().take(len).for_each(|byte| *byte = 0);
                put(out, 0, &[0x08]);
                len
            }
            Self::SizeAck(size) => write(out, &[&[0x09], &size.to_be_bytes()]),
        }
    }
}
