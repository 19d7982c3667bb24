//! The server's Certificate message (RFC 8446, section 4.4.2), checked as it arrives.
//!
//! ML-DSA hashes the signer's key before the message, so a certificate must be held until its
//! issuer's has come. The buffer therefore has at most the leaf's key and two certificates:
//!
//! ```text
//! | the leaf's key | the top of the path so far | the next certificate |
//! ```
//!
//! While the leaf is the top, its key is inside it. Once an anchor has signed the top, the rest of
//! the message is only hashed. A certificate that does not extend the path is passed over.

use core::ops::Range;

use super::inbox::Inbox;
use crate::config::Trust;
use crate::error::require;
use crate::provider::{Verifier, algorithms};
use crate::wire::Reader;
use crate::x509::Certificate;
use crate::x509::path::{self, Origin};
use crate::{Calendar, CertificateError, Config, Error, Misbehaviour};

/// Bounds the signatures that a server can make the client check, and the bytes it must hash.
const MAX_CERTIFICATES: u8 = 10;

/// A key that is pinned, or that an anchor vouches for under the server's name. Only this module
/// makes one. Its bytes are what the inbox keeps.
pub(super) struct TrustedKey {
    algorithm: &'static [u8],
}

impl TrustedKey {
    pub(super) fn algorithm(&self) -> &'static [u8] {
        self.algorithm
    }
}

/// What the inbox's piece is, or what else is to be done.
#[derive(Clone, Copy)]
enum Stage {
    /// The request context, and the length of the list.
    Header,
    Length,
    Certificate,
    /// Looking for the top's issuer among the anchors, from this index on.
    Anchors(usize),
    /// The length of an entry's extensions.
    Extensions,
}

pub(super) struct Chain {
    stage: Stage,
    seen: u8,
    key: Range<usize>,
    key_algorithm: &'static [u8],
    top: Range<usize>,
    /// The certificates above the leaf that count against a path length.
    intermediates: u8,
    /// The same without the top, or `None` while the top is the leaf.
    below_top: Option<u8>,
    trusted: bool,
    /// What was wrong with the first issuer that had the right name.
    objection: Option<CertificateError>,
}

impl Chain {
    pub(super) fn begin(inbox: &mut Inbox<'_>) -> Result<Self, Error> {
        inbox.expect(1 + 3)?;
        Ok(Self {
            stage: Stage::Header,
            seen: 0,
            key: 0..0,
            key_algorithm: &[],
            top: 0..0,
            intermediates: 0,
            below_top: None,
            trusted: false,
            objection: None,
        })
    }

    /// Deals with the inbox's piece, at the cost of one signature at most. Gives the key at the
    /// end of the message.
    #[inline(never)]
    pub(super) fn step(
        &mut self,
        inbox: &mut Inbox<'_>,
        config: &Config<'_>,
        verifier: &mut impl Verifier,
    ) -> Result<Option<TrustedKey>, Error> {
        let mut piece = Reader::new(inbox.piece());
        let search = match self.stage {
            Stage::Header => {
                require(piece.u8()? == 0, Misbehaviour::IllegalParameter)?;
                require(piece.number(3)? == inbox.later(), Misbehaviour::Malformed)?;
                // An empty list fails here, with the decode_error of section 4.4.2.4.
                return self.next(Stage::Length, inbox.expect(3));
            }
            Stage::Length => {
                let len = piece.number(3)?;
                require(len > 0, Misbehaviour::Malformed)?;
                self.seen += 1;
                require(self.seen <= MAX_CERTIFICATES, CertificateError::PathTooLong)?;
                if self.trusted {
                    require(len <= 0xffff, CertificateError::Malformed)?;
                    return self.next(Stage::Certificate, inbox.skip(len));
                }
                return self.next(Stage::Certificate, inbox.expect(len));
            }
            Stage::Extensions => {
                // No extension that belongs here was asked for.
                require(piece.u16()? == 0, Misbehaviour::UnsolicitedExtension)?;
                return match inbox.later() {
                    0 => self.conclude(inbox).map(Some),
                    _ => self.next(Stage::Length, inbox.expect(3)),
                };
            }
            Stage::Certificate if self.trusted => None,
            Stage::Certificate if self.seen == 1 => self.take_leaf(inbox, config, verifier)?,
            Stage::Certificate => self.take_issuer(inbox, config, verifier)?,
            Stage::Anchors(from) => self.try_anchor(from, inbox, config, verifier)?,
        };
        match search {
            Some(from) => self.next(Stage::Anchors(from), Ok(())),
            None => {
                if self.trusted {
                    self.keep_only_key(inbox);
                }
                self.next(Stage::Extensions, inbox.expect(2))
            }
        }
    }

    fn next(
        &mut self,
        stage: Stage,
        piece: Result<(), Error>,
    ) -> Result<Option<TrustedKey>, Error> {
        self.stage = stage;
        piece.map(|()| None)
    }

    /// This and the next two return the anchor from which to search, if a search is due.
    fn take_leaf(
        &mut self,
        inbox: &mut Inbox<'_>,
        config: &Config<'_>,
        verifier: &impl Verifier,
    ) -> Result<Option<usize>, Error> {
        let leaf = Certificate::parse(inbox.piece())?;
        let known = algorithms(verifier).find(|it| it.key_id == leaf.key.algorithm);
        self.key_algorithm = known.ok_or(CertificateError::UnsupportedAlgorithm)?.key_id;
        (self.key, self.top) = (inbox.range_of(leaf.key.bytes), inbox.piece_range());
        match (config.trust, config.name) {
            (Trust::Pins(pins), _) => {
                require(pins.contains(&leaf.key.pin()), CertificateError::NotPinned)?;
                self.trusted = true;
            }
            (Trust::Anchors(anchors, calendar), Some(name)) => {
                path::check_leaf(&leaf, name, calendar)?;
                self.trusted = anchors.contains(&inbox.piece());
            }
            _ => return Err(Misbehaviour::UnexpectedMessage.into()),
        }
        inbox.keep(self.top.end, 0..0);
        Ok((!self.trusted).then_some(0))
    }

    fn take_issuer(
        &mut self,
        inbox: &mut Inbox<'_>,
        config: &Config<'_>,
        verifier: &mut impl Verifier,
    ) -> Result<Option<usize>, Error> {
        let top = Certificate::parse(inbox.get(self.top.clone()))?;
        let Trust::Anchors(anchors, calendar) = config.trust else {
            return Ok(None);
        };
        let Ok(next) = Certificate::parse(inbox.piece()) else {
            self.objection.get_or_insert(CertificateError::Malformed);
            return Ok(None);
        };
        let below = if top.names_issuer(&next)
            && self.links(&top, &next, Origin::Server, calendar, verifier)?
        {
            self.intermediates
        } else if let Some(below) = self.below_top
            && next.is_twin_of(&top)
            && path::check_issuer(&next, Origin::Server, below, calendar).is_ok()
            && anchors
                .iter()
                .flat_map(|der| Certificate::parse(der))
                .any(|it| next.names_issuer(&it))
        {
            // A cross-signed authority: the same name and key, so it has signed what the top has.
            below
        } else {
            return Ok(None);
        };
        // RFC 5280, section 6.1.4 (l): a self-issued certificate does not lengthen the path.
        self.below_top = Some(below);
        self.intermediates = below + u8::from(!next.names_issuer(&next));
        let issuer = inbox.piece_range();
        self.keep_only_key(inbox);
        self.top = self.key.end..self.key.end + issuer.len();
        inbox.keep(self.key.end, issuer);
        Ok(Some(0))
    }

    fn try_anchor(
        &mut self,
        from: usize,
        inbox: &Inbox<'_>,
        config: &Config<'_>,
        verifier: &mut impl Verifier,
    ) -> Result<Option<usize>, Error> {
        let Trust::Anchors(anchors, calendar) = config.trust else {
            return Ok(None);
        };
        let top = Certificate::parse(inbox.get(self.top.clone()))?;
        for (index, anchor) in anchors.iter().enumerate().skip(from) {
            let anchor = Certificate::parse(anchor)?;
            if top.names_issuer(&anchor) {
                self.trusted = self.links(&top, &anchor, Origin::Anchors, calendar, verifier)?;
                // An authority that changes its key may keep its name, so the search goes on.
                return Ok((!self.trusted).then_some(index + 1));
            }
        }
        Ok(None)
    }

    /// Whether `issuer` may have signed `top`, and did.
    fn links(
        &mut self,
        top: &Certificate<'_>,
        issuer: &Certificate<'_>,
        origin: Origin,
        calendar: Calendar,
        verifier: &mut impl Verifier,
    ) -> Result<bool, Error> {
        let allowed = path::check_issuer(issuer, origin, self.intermediates, calendar);
        let allowed = allowed.map_err(Error::Certificate);
        match allowed.and_then(|()| path::check_signature(top, issuer, verifier)) {
            Ok(()) => Ok(true),
            Err(Error::Certificate(objection)) => {
                self.objection.get_or_insert(objection);
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    fn keep_only_key(&mut self, inbox: &mut Inbox<'_>) {
        inbox.keep(0, self.key.clone());
        self.key = 0..self.key.len();
    }

    fn conclude(&self, inbox: &mut Inbox<'_>) -> Result<TrustedKey, Error> {
        let objection = self.objection.unwrap_or(CertificateError::UnknownIssuer);
        require(self.trusted, objection)?;
        inbox.close();
        Ok(TrustedKey {
            algorithm: self.key_algorithm,
        })
    }
}
