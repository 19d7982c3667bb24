//! The three PQNoise patterns: their tokens, and where their messages lie in the buffer.

use core::ops::Range;

use crate::fleet::CREDENTIAL_LEN;
use crate::{Pattern, Suite, TAG_LEN};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Token {
    E,
    Ekem,
    Skem,
    S,
    Psk,
    /// An empty payload.
    Empty,
    /// The sender's credential as the payload.
    Credential,
    /// The reader checks that credential's signature; the writer does nothing.
    Verify,
}

/// The tokens of one message, counted from 1. There are none past the last message.
#[inline(always)]
pub(super) fn tokens(pattern: Pattern, message: u8) -> &'static [Token] {
    use Token::{Credential, E, Ekem, Empty, Psk, S, Skem, Verify};
    match (pattern, message) {
        (Pattern::Psk | Pattern::Fleet, 1) => &[E, Empty],
        (Pattern::Psk, 2) => &[Ekem, Psk, Empty],
        (Pattern::Pinned, 1) => &[Skem, E, Empty],
        (Pattern::Pinned, 2) => &[Ekem, Skem, Empty],
        (Pattern::Fleet, 2) => &[Ekem, S, Credential, Verify],
        (Pattern::Fleet, 3) => &[Skem, S, Credential, Verify],
        (Pattern::Fleet, 4) => &[Skem, Empty],
        _ => &[],
    }
}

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
pub(super) const fn odd_len(suite: Suite) -> usize {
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
