//! An issuer's statement that a static key belongs to a node.

use super::{IssuerId, SIGNATURE_LEN};
use crate::bytes::{Reader, join};
use crate::error::reasons;
use crate::provider::{self, BackendError, Provider};
use crate::{Kem, NodeId};

const VERSION: u8 = 1;
pub(super) const CONTEXT: &[u8] = b"pqlink1 cred";
const HEADER_LEN: usize = 36;

reasons! {
    /// Why a credential is refused.
    CredentialError {
        Malformed = "it is not a credential of this version",
        WrongKem = "it is for another KEM",
        WrongRole = "it does not permit this role",
        WrongId = "it is for another id",
        UntrustedIssuer = "its issuer is not trusted",
        WrongIssuer = "it is from another issuer than the one expected",
        BadSignature = "its signature does not cover this key",
        OldGeneration = "its generation is withdrawn",
        Revoked = "it is revoked",
        Expired = "it has expired",
        DamagedList = "the revocation list in force is damaged, so it denies everyone",
        Backend(cause: BackendError) = "its signature could not be checked",
    }
}

/// What a credential lets its holder do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Role(u16);

impl Role {
    /// Dial: a device.
    pub const INITIATOR: Self = Self(1);
    /// Accept: a gateway.
    pub const RESPONDER: Self = Self(2);
    /// Both.
    pub const BOTH: Self = Self(3);

    /// Whether this role includes all of `other`.
    pub const fn permits(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

/// What an issuer says of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Claims {
    kem: Kem,
    role: Role,
    id: NodeId,
    serial: u32,
    generation: u32,
    not_after: u64,
}

impl Claims {
    /// Claims of generation 0 that never expire. The serial is what a revocation list names.
    pub const fn new(id: NodeId, kem: Kem, role: Role, serial: u32) -> Self {
        Self {
            kem,
            role,
            id,
            serial,
            generation: 0,
            not_after: u64::MAX,
        }
    }

    /// A revocation list can withdraw every generation below a minimum at once.
    #[must_use]
    pub const fn with_generation(mut self, generation: u32) -> Self {
        self.generation = generation;
        self
    }

    /// The last valid Unix second. Only nodes with trusted time enforce it.
    #[must_use]
    pub const fn with_not_after(mut self, unix_seconds: u64) -> Self {
        self.not_after = unix_seconds;
        self
    }

    /// The holder.
    pub const fn id(&self) -> NodeId {
        self.id
    }

    /// The KEM of the holder's static key.
    pub const fn kem(&self) -> Kem {
        self.kem
    }

    /// What the holder may do.
    pub const fn role(&self) -> Role {
        self.role
    }

    /// The issuer's number for this credential.
    pub const fn serial(&self) -> u32 {
        self.serial
    }

    /// The generation.
    pub const fn generation(&self) -> u32 {
        self.generation
    }

    /// The last valid Unix second, if there is one.
    pub const fn not_after(&self) -> Option<u64> {
        if self.not_after == u64::MAX {
            None
        } else {
            Some(self.not_after)
        }
    }

    /// The signed fields of a credential.
    pub(crate) fn encode(&self, issuer: IssuerId) -> [u8; HEADER_LEN] {
        join![
            [VERSION, self.kem as u8],
            self.role.0.to_be_bytes(),
            self.id.to_bytes(),
            issuer.to_bytes(),
            self.serial.to_be_bytes(),
            self.generation.to_be_bytes(),
            self.not_after.to_be_bytes(),
        ]
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Option<(Self, IssuerId)> {
        reader.u8().filter(|&version| version == VERSION)?;
        let (kem, role) = (Kem::from_byte(reader.u8()?)?, Role(reader.u16()?));
        let (id, issuer) = (reader.u64()?.into(), IssuerId::new(*reader.array()?));
        let (serial, generation, not_after) = (reader.u32()?, reader.u32()?, reader.u64()?);
        Some((
            Self {
                kem,
                role,
                id,
                serial,
                generation,
                not_after,
            },
            issuer,
        ))
    }
}

/// A parsed credential. Its claims mean nothing until [`verify`](Self::verify) has passed.
#[derive(Clone, Copy, Debug)]
pub struct Credential<'a> {
    claims: Claims,
    issuer: IssuerId,
    signature: &'a [u8; SIGNATURE_LEN],
}

impl<'a> Credential<'a> {
    /// Reads a credential of [`CREDENTIAL_LEN`](super::CREDENTIAL_LEN) bytes.
    ///
    /// # Errors
    /// [`CredentialError::Malformed`] for a wrong length, version or KEM number.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, CredentialError> {
        let mut reader = Reader(bytes);
        let (claims, issuer) = Claims::decode(&mut reader).ok_or(CredentialError::Malformed)?;
        let signature = reader
            .0
            .try_into()
            .map_err(|_| CredentialError::Malformed)?;
        Ok(Self {
            claims,
            issuer,
            signature,
        })
    }

    /// What it says.
    pub const fn claims(&self) -> Claims {
        self.claims
    }

    /// Who it says signed it.
    pub const fn issuer(&self) -> IssuerId {
        self.issuer
    }

    /// Checks, in one signature operation, that the issuer with this public key signed these
    /// claims for `static_key`. Expiry and revocation are the endpoint's business.
    ///
    /// # Errors
    /// If it did not, or the provider links no signature back end.
    pub fn verify(
        &self,
        provider: &mut impl Provider,
        issuer_key: &[u8],
        static_key: &[u8],
    ) -> Result<(), CredentialError> {
        if IssuerId::of(issuer_key) != self.issuer {
            return Err(CredentialError::WrongIssuer);
        }
        let message = [&self.claims.encode(self.issuer)[..], static_key];
        provider::verify(provider, issuer_key, CONTEXT, &message, self.signature).map_err(|error| {
            match error {
                BackendError::Rejected => CredentialError::BadSignature,
                _ => CredentialError::Backend(error),
            }
        })
    }
}
