//! The block in which a policy's state sleeps. `docs/reference/policy.md` gives its layout.

use core::fmt;

use crate::{Cause, Config, Reason};

/// The length of a block, with room for later formats.
pub(crate) const LEN: usize = 512;
const VERSION: u8 = 1;
/// The checksum, the version and the digest of the settings come before the state.
const HEADER_LEN: usize = 9;

/// A stored cause or reason is its place here, counted from 1, or 0 for none.
const REASONS: [Reason; 11] = [
    Reason::Volume,
    Reason::Age,
    Reason::Congestion,
    Reason::Clock,
    Reason::Anomaly(Cause::Bandwidth),
    Reason::Anomaly(Cause::CrcErrors),
    Reason::Anomaly(Cause::LengthErrors),
    Reason::Anomaly(Cause::Replays),
    Reason::Anomaly(Cause::BadTags),
    Reason::Anomaly(Cause::CrossCheck),
    Reason::Anomaly(Cause::Saturated),
];

/// Why [`Policy::resume`](crate::Policy::resume) could not use a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ResumeError {
    /// The memory holds no saved policy, as at power-on, or a damaged one.
    Empty,
    /// A later release wrote it.
    Version,
    /// It was learned under other settings.
    Settings,
}

impl fmt::Display for ResumeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "the memory holds no saved policy, or a damaged one",
            Self::Version => "the policy was saved in an unknown format",
            Self::Settings => "the policy was saved under other settings",
        })
    }
}

impl core::error::Error for ResumeError {}

/// Part of a policy's state. One list of its fields serves for saving and for loading, so the two
/// cannot disagree.
pub(crate) trait Saved {
    fn visit(&mut self, codec: &mut Codec<'_>);
}

/// What to do with each field's bytes.
pub(crate) enum Codec<'a> {
    Save(&'a mut [u8]),
    Load(&'a [u8]),
    Digest(&'a mut u32),
}

impl Codec<'_> {
    fn bytes(&mut self, field: &mut [u8]) {
        for byte in field {
            match self {
                Self::Save(rest) => {
                    if let Some(slot) = rest.split_off_first_mut() {
                        *slot = *byte;
                    }
                }
                Self::Load(rest) => *byte = rest.split_off_first().copied().unwrap_or(0),
                Self::Digest(sum) => **sum = fnv(**sum, byte),
            }
        }
    }
}

pub(crate) fn save(state: &mut impl Saved, config: Config, block: &mut [u8; LEN]) {
    block.fill(0);
    block[4] = VERSION;
    block[5..HEADER_LEN].copy_from_slice(&digest(config));
    state.visit(&mut Codec::Save(&mut block[HEADER_LEN..]));
    let sum = checksum(block);
    block[..4].copy_from_slice(&sum);
}

/// Leaves `state` alone if it fails.
pub(crate) fn load(
    state: &mut impl Saved,
    config: Config,
    block: &[u8; LEN],
) -> Result<(), ResumeError> {
    if block[..4] != checksum(block) {
        Err(ResumeError::Empty)
    } else if block[4] != VERSION {
        Err(ResumeError::Version)
    } else if block[5..HEADER_LEN] != digest(config) {
        Err(ResumeError::Settings)
    } else {
        state.visit(&mut Codec::Load(&block[HEADER_LEN..]));
        Ok(())
    }
}

const FNV_BASIS: u32 = 0x811c_9dc5;

/// One step of FNV-1a, under which any change to a single byte changes the sum.
fn fnv(sum: u32, byte: &u8) -> u32 {
    (sum ^ u32::from(*byte)).wrapping_mul(0x0100_0193)
}

fn checksum(block: &[u8; LEN]) -> [u8; 4] {
    block[4..].iter().fold(FNV_BASIS, fnv).to_le_bytes()
}

fn digest(mut config: Config) -> [u8; 4] {
    let mut sum = FNV_BASIS;
    config.visit(&mut Codec::Digest(&mut sum));
    sum.to_le_bytes()
}

/// Implements [`Saved`] for a struct, as these of its fields in this order.
macro_rules! saved {
    ($type:ty: $($field:ident),+) => {
        impl $crate::saved::Saved for $type {
            fn visit(&mut self, codec: &mut $crate::saved::Codec<'_>) {
                $($crate::saved::Saved::visit(&mut self.$field, codec);)+
            }
        }
    };
}
pub(crate) use saved;

macro_rules! numbers {
    ($($type:ty),+) => {$(
        impl Saved for $type {
            fn visit(&mut self, codec: &mut Codec<'_>) {
                let mut bytes = self.to_le_bytes();
                codec.bytes(&mut bytes);
                *self = Self::from_le_bytes(bytes);
            }
        }
    )+};
}
numbers!(u8, u16, u32, u64, f32);

impl<T: Saved, const N: usize> Saved for [T; N] {
    fn visit(&mut self, codec: &mut Codec<'_>) {
        self.iter_mut().for_each(|item| item.visit(codec));
    }
}

impl Saved for bool {
    fn visit(&mut self, codec: &mut Codec<'_>) {
        let mut byte = u8::from(*self);
        byte.visit(codec);
        *self = byte != 0;
    }
}

impl Saved for Option<Reason> {
    fn visit(&mut self, codec: &mut Codec<'_>) {
        let place = REASONS.iter().position(|&reason| Some(reason) == *self);
        let mut byte = place.map_or(0, |place| place as u8 + 1);
        byte.visit(codec);
        *self = REASONS.get(usize::from(byte).wrapping_sub(1)).copied();
    }
}

impl Saved for Option<Cause> {
    fn visit(&mut self, codec: &mut Codec<'_>) {
        let mut reason = self.map(Reason::Anomaly);
        reason.visit(codec);
        *self = match reason {
            Some(Reason::Anomaly(cause)) => Some(cause),
            _ => None,
        };
    }
}
