//! The rules for a block of extensions (RFC 8446, section 4.2).

use super::offer::Offer;
use crate::wire::Reader;
use crate::wire::extension::COOKIE;
use crate::{Error, Misbehaviour};

/// Finds each of `wanted` in `block`. None of them may come twice. `other` judges the rest.
pub(super) fn pick<'m, const N: usize>(
    block: Reader<'m>,
    wanted: [u16; N],
    other: &dyn Fn(u16) -> Result<(), Error>,
) -> Result<[Option<Reader<'m>>; N], Error> {
    let mut found = [None; N];
    fill(block, &wanted, &mut found, other).map(|()| found)
}

/// The same for a message that answers the ClientHello, where nothing may come unasked, and
/// nothing that belongs in another message.
pub(super) fn answers<'m, const N: usize>(
    offer: &Offer<'_>,
    block: Reader<'m>,
    allowed: [u16; N],
) -> Result<[Option<Reader<'m>>; N], Error> {
    let found = pick(block, allowed, &|kind| Err(misplaced(offer, kind)))?;
    for (&kind, found) in allowed.iter().zip(&found) {
        // A HelloRetryRequest's cookie is the one extension that needs no request.
        if found.is_some() && kind != COOKIE && !offer.has(kind) {
            return Err(Misbehaviour::UnsolicitedExtension.into());
        }
    }
    Ok(found)
}

/// The error for an extension that a message may not have.
pub(super) fn misplaced(offer: &Offer<'_>, kind: u16) -> Error {
    match offer.has(kind) || kind == COOKIE {
        true => Misbehaviour::IllegalParameter.into(),
        false => Misbehaviour::UnsolicitedExtension.into(),
    }
}

#[inline(never)]
fn fill<'m>(
    mut block: Reader<'m>,
    wanted: &[u16],
    found: &mut [Option<Reader<'m>>],
    other: &dyn Fn(u16) -> Result<(), Error>,
) -> Result<(), Error> {
    while !block.is_empty() {
        let (kind, data) = (block.u16()?, block.vector(2)?);
        match wanted.iter().zip(&mut *found).find(|(it, _)| **it == kind) {
            Some((_, Some(_))) => return Err(Misbehaviour::IllegalParameter.into()),
            Some((_, slot)) => *slot = Some(data),
            None => other(kind)?,
        }
    }
    Ok(())
}
