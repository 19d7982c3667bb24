//! What the server chose, and the messages after the ServerHello that say so.

use super::extensions::{answers, misplaced, pick};
use super::offer::Offer;
use crate::error::require;
use crate::provider::{Aead, Group};
use crate::wire::extension::*;
use crate::wire::{MAX_INNER_PLAINTEXT, MAX_PLAINTEXT, Reader, copy};
use crate::{Error, Incompatible, Misbehaviour};

const ILLEGAL: Error = Error::Misbehaved(Misbehaviour::IllegalParameter);
const MALFORMED: Error = Error::Misbehaved(Misbehaviour::Malformed);

/// What a handshake agreed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Session<'a> {
    /// The key exchange.
    pub group: Group,
    /// The cipher.
    pub cipher: Aead,
    /// The application protocol, if the server chose one.
    pub alpn: Option<&'a [u8]>,
    /// Whether records carry a connection id, and so outlive a change of the client's address.
    pub has_connection_id: bool,
}

pub(crate) struct Terms {
    pub(crate) group: Group,
    pub(crate) aead: Aead,
    /// An index into the configured protocols.
    pub(crate) alpn: Option<u8>,
    /// The most content that the server takes in a protected record.
    pub(crate) send_limit: u16,
    /// The longest inner plaintext that the server has agreed to send.
    pub(crate) receive_limit: u16,
    pub(crate) connection_id: ConnectionId,
    pub(crate) spare_id: ConnectionId,
    /// Whether the handshake gave an id. A later, empty one does not change that.
    pub(crate) takes_ids: bool,
}

impl Terms {
    /// The group and the cipher mean nothing until the ServerHello has come.
    pub(crate) const INITIAL: Self = Self {
        group: Group::MlKem512,
        aead: Aead::ChaCha20Poly1305,
        alpn: None,
        send_limit: MAX_PLAINTEXT as u16,
        receive_limit: MAX_INNER_PLAINTEXT as u16,
        connection_id: ConnectionId::NONE,
        spare_id: ConnectionId::NONE,
        takes_ids: false,
    };

    /// EncryptedExtensions (RFC 8446, section 4.3.1).
    #[inline(never)]
    pub(super) fn read_extensions(&mut self, offer: &Offer<'_>, body: &[u8]) -> Result<(), Error> {
        let config = &offer.config;
        let block = Reader::new(body).last_vector(2)?;
        let allowed = [
            SERVER_NAME,
            ALPN,
            RECORD_SIZE_LIMIT,
            MAX_FRAGMENT_LENGTH,
            SUPPORTED_GROUPS,
        ];
        let [name, alpn, record_size, fragment, _] = answers(offer, block, allowed)?;
        // RFC 6066, section 3: the acknowledgement is empty.
        name.map_or(Ok(()), Reader::finish)?;
        if let Some(data) = alpn {
            // RFC 7301, section 3.1: exactly one protocol.
            let chosen = data.last_vector(2)?.last_vector(1)?.rest();
            let index = config.alpn.iter().position(|&it| it == chosen);
            self.alpn = Some(index.ok_or(ILLEGAL)? as u8);
        }
        match (record_size, fragment) {
            (None, None) => {}
            // RFC 8449, sections 4 and 5.
            (Some(_), Some(_)) => return Err(ILLEGAL),
            (Some(data), None) => {
                let limit = data.last_number(2)?;
                require(limit >= 64, ILLEGAL)?;
                self.send_limit = (limit - 1).min(MAX_PLAINTEXT) as u16;
                self.receive_limit = config.record_size_limit;
            }
            // RFC 6066, section 4: the answer repeats the request, and binds both sides.
            (None, Some(data)) => {
                let answer = data.last_number(1)?;
                let code = config.fragment_code().filter(|&it| answer == it.into());
                let len = 256 << code.ok_or(ILLEGAL)?;
                // OpenSSL's DTLS counts the type byte against this limit too.
                (self.send_limit, self.receive_limit) = (len - 1, len + 1);
            }
        }
        Ok(())
    }

    /// NewConnectionId (RFC 9147, section 9). One spare id is kept, and the rest are dropped.
    pub(super) fn read_new_ids(&mut self, body: &[u8]) -> Result<(), Error> {
        const IMMEDIATE: usize = 0;
        const SPARE: usize = 1;
        let mut body = Reader::new(body);
        let (mut ids, usage) = (body.vector(2)?, body.last_number(1)?);
        match usage {
            IMMEDIATE => {
                self.connection_id = ConnectionId::new(ids.vector(1)?.rest())?;
                self.spare_id = ConnectionId::NONE;
            }
            SPARE => {}
            _ => return Err(ILLEGAL),
        }
        while !ids.is_empty() {
            if let Ok(id) = ConnectionId::new(ids.vector(1)?.rest())
                && self.spare_id.is_empty()
            {
                self.spare_id = id;
            }
        }
        Ok(())
    }
}

/// Reads a CertificateRequest (RFC 8446, section 4.3.2), and says whether it admits `scheme`.
#[inline(never)]
pub(super) fn request_admits(
    offer: &Offer<'_>,
    body: &[u8],
    scheme: Option<u16>,
) -> Result<bool, Error> {
    let mut body = Reader::new(body);
    // Only a request after the handshake has a context.
    require(body.vector(1)?.is_empty(), ILLEGAL)?;
    // Unknown extensions are ignored here, but ours belong in other messages.
    let other = |kind| require(!offer.has(kind), misplaced(offer, kind));
    let [schemes] = pick(body.last_vector(2)?, [SIGNATURE_ALGORITHMS], &other)?;
    let schemes = schemes.ok_or(Misbehaviour::MissingExtension)?;
    let (schemes @ [_, ..], []) = schemes.last_vector(2)?.rest().as_chunks() else {
        return Err(MALFORMED);
    };
    Ok(scheme.is_some_and(|it| schemes.contains(&it.to_be_bytes())))
}

/// The id that the server wants on the records that it is sent (RFC 9146). It may be empty.
#[derive(Clone, Copy)]
pub(crate) struct ConnectionId {
    len: u8,
    bytes: [u8; Self::MAX_LEN],
}

impl ConnectionId {
    pub(crate) const MAX_LEN: usize = 32;
    pub(crate) const NONE: Self = Self {
        len: 0,
        bytes: [0; Self::MAX_LEN],
    };

    pub(crate) fn new(bytes: &[u8]) -> Result<Self, Error> {
        require(bytes.len() <= Self::MAX_LEN, Incompatible::LongConnectionId)?;
        let mut id = Self::NONE;
        id.len = copy(&mut id.bytes, bytes) as u8;
        Ok(id)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len.into()).unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }
}
