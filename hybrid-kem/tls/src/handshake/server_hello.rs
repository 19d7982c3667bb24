//! ServerHello and HelloRetryRequest (RFC 8446, sections 4.1.3 and 4.1.4), checked against the offer.

use super::extensions::{answers, pick};
use super::offer::{Offer, suite};
use super::terms::ConnectionId;
use crate::error::require;
use crate::provider::{Aead, Group};
use crate::wire::Reader;
use crate::wire::extension::*;
use crate::{Error, Incompatible, Misbehaviour};

const ILLEGAL: Error = Error::Misbehaved(Misbehaviour::IllegalParameter);

/// The random that marks a HelloRetryRequest: the SHA-256 of that word.
const RETRY: [u8; 32] = [
    0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11, 0xbe, 0x1d, 0x8c, 0x02, 0x1e, 0x65, 0xb8, 0x91,
    0xc2, 0xa2, 0x11, 0x16, 0x7a, 0xbb, 0x8c, 0x5e, 0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c,
];

pub(super) enum Reply<'m> {
    Retry(Retry<'m>),
    Hello(ServerHello<'m>),
}

pub(super) struct Retry<'m> {
    pub(super) aead: Aead,
    /// An offered group for which no share was sent.
    pub(super) group: Option<Group>,
    pub(super) cookie: Option<&'m [u8]>,
}

pub(super) struct ServerHello<'m> {
    pub(super) aead: Aead,
    /// The group of the client's share.
    pub(super) group: Group,
    pub(super) share: &'m [u8],
    pub(super) psk: Option<PskSelected>,
    pub(super) connection_id: ConnectionId,
}

/// The server took the offered PSK, which therefore enters every key. Only this module makes one.
pub(super) struct PskSelected(());

#[inline(never)]
pub(super) fn parse<'m>(offer: &Offer<'_>, body: &'m [u8]) -> Result<Reply<'m>, Error> {
    let mut body = Reader::new(body);
    let (legacy_version, random) = (body.u16()?, body.array::<32>()?);
    let (session_id, chosen, compression) = (body.vector(1)?, body.u16()?, body.u8()?);
    // The version comes first, since an older server's hello breaks the other rules innocently.
    let block = match body.is_empty() {
        true => body,
        false => body.last_vector(2)?,
    };
    let [Some(version)] = pick(block, [SUPPORTED_VERSIONS], &|_| Ok(()))? else {
        // A server that has version 1.3 says so in its random when it is made to use an older one.
        return Err(match random {
            [.., b'D', b'O', b'W', b'N', b'G', b'R', b'D', 0 | 1] => ILLEGAL,
            _ => Incompatible::Version.into(),
        });
    };
    let protocol = offer.protocol;
    require(
        version.last_number(2)? == protocol.version().into(),
        ILLEGAL,
    )?;
    require(
        legacy_version == protocol.legacy_version(),
        Incompatible::Version,
    )?;
    require(session_id.is_empty() && compression == 0, ILLEGAL)?;
    let aead = offer
        .ciphers()
        .find(|&it| suite(it) == chosen)
        .ok_or(ILLEGAL)?;
    match *random == RETRY {
        true => retry(offer, aead, block).map(Reply::Retry),
        false => hello(offer, aead, block).map(Reply::Hello),
    }
}

fn retry<'m>(offer: &Offer<'_>, aead: Aead, block: Reader<'m>) -> Result<Retry<'m>, Error> {
    require(offer.retried.is_none(), Misbehaviour::UnexpectedMessage)?;
    let [_, key_share, cookie] = answers(offer, block, [SUPPORTED_VERSIONS, KEY_SHARE, COOKIE])?;
    let mut retry = Retry {
        aead,
        group: None,
        cookie: None,
    };
    if let Some(data) = key_share {
        // Section 4.2.8.
        let code = data.last_number(2)?;
        retry.group = offer.groups().find(|it| code == it.code().into());
        require(retry.group.is_some() && retry.group != offer.share, ILLEGAL)?;
    }
    if let Some(data) = cookie {
        let cookie = data.last_vector(2)?.rest();
        require(!cookie.is_empty(), Misbehaviour::Malformed)?;
        retry.cookie = Some(cookie);
    }
    // A request that would change nothing is illegal.
    require(retry.group.is_some() || retry.cookie.is_some(), ILLEGAL)?;
    Ok(retry)
}

fn hello<'m>(offer: &Offer<'_>, aead: Aead, block: Reader<'m>) -> Result<ServerHello<'m>, Error> {
    require(offer.retried.is_none_or(|named| named == aead), ILLEGAL)?;
    let allowed = [SUPPORTED_VERSIONS, KEY_SHARE, PRE_SHARED_KEY, CONNECTION_ID];
    let [_, key_share, psk, connection_id] = answers(offer, block, allowed)?;
    // Section 4.2.11: the one identity offered has index 0, and the one mode has a key exchange.
    let psk = match psk {
        Some(data) if data.last_number(2)? == 0 && key_share.is_some() => Some(PskSelected(())),
        Some(_) => return Err(ILLEGAL),
        None if offer.config.is_psk() => return Err(Incompatible::PskRefused.into()),
        None => None,
    };
    let mut key_share = key_share.ok_or(Misbehaviour::MissingExtension)?;
    let code = key_share.u16()?;
    Ok(ServerHello {
        aead,
        group: offer.share.filter(|it| it.code() == code).ok_or(ILLEGAL)?,
        share: key_share.last_vector(2)?.rest(),
        psk,
        connection_id: match connection_id {
            Some(data) => ConnectionId::new(data.last_vector(1)?.rest())?,
            None => ConnectionId::NONE,
        },
    })
}
