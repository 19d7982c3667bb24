//! The lengths of the handshake's messages, and where they lie in its buffer.

use core::ops::Range;

use crate::{Pattern, Suite, TAG_LEN};

/// The length of a credential.
pub const CREDENTIAL_LEN: usize = 2456;

/// The length of one message, counted from 1; 0 if the pattern has no such message.
#[inline(always)]
pub(crate) const fn message_len(suite: Suite, message: u8) -> usize {
    let (p, c) = (suite.kem().public_key_len(), suite.kem().ciphertext_len());
    let identity = p + TAG_LEN + CREDENTIAL_LEN + TAG_LEN;
    match (suite.pattern(), message) {
        (Pattern::Psk, 1) => p + TAG_LEN,
        (Pattern::Psk, 2) => c + TAG_LEN,
        (Pattern::Pinned, 1) => c + p + TAG_LEN,
        (Pattern::Pinned, 2) => 2 * c + 2 * TAG_LEN,
        (Pattern::Fleet, 1) => p,
        (Pattern::Fleet, 2) => c + identity,
        (Pattern::Fleet, 3) => c + TAG_LEN + identity,
        (Pattern::Fleet, 4) => c + 2 * TAG_LEN,
        _ => 0,
    }
}

/// The buffer holds the latest odd message, then the latest even one. Every public key that a
/// message needs is in the one before it, so nothing is copied out.
#[inline(always)]
pub(crate) const fn odd_len(suite: Suite) -> usize {
    message_len(
        suite,
        if matches!(suite.pattern(), Pattern::Fleet) {
            3
        } else {
            1
        },
    )
}

#[inline(always)]
pub(crate) const fn buffer_len(suite: Suite) -> usize {
    odd_len(suite) + message_len(suite, 2)
}

/// The lengths of a suite's messages, and where they lie in the buffer.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    lens: [u16; 4],
    odd_len: u16,
}

impl Layout {
    #[inline(always)]
    pub(crate) const fn of(suite: Suite) -> Self {
        Self {
            lens: [
                message_len(suite, 1) as u16,
                message_len(suite, 2) as u16,
                message_len(suite, 3) as u16,
                message_len(suite, 4) as u16,
            ],
            odd_len: odd_len(suite) as u16,
        }
    }

    /// As [`message_len`].
    pub(crate) fn len(&self, message: u8) -> usize {
        let len = self.lens.get(usize::from(message).wrapping_sub(1));
        len.map_or(0, |&len| len.into())
    }

    pub(crate) fn region(&self, message: u8) -> Range<usize> {
        let start = if message % 2 == 1 {
            0
        } else {
            self.odd_len.into()
        };
        start..start + self.len(message)
    }
}
