//! The tokens of the three PQNoise patterns.

use crate::Pattern;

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
