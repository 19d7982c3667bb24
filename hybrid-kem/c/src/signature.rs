//! Checks of credentials and other signatures, which need no link and are in every build.

use hybrid_kem::fleet::{Credential, Role};
use hybrid_kem::provider::{Algorithms, Dsa, Fleet, SignatureBackend, small};

use crate::hardware::kem_number;
use crate::link::{Link, cleared};
use crate::memory::Bytes;
use crate::status::*;

/// What an issuer says of a node.
#[repr(C)]
#[derive(Default)]
pub struct Claims {
    /// The node's id.
    pub id: u64,
    /// The last valid Unix second, or PQLINK_NEVER.
    pub not_after: u64,
    /// The number by which a revocation list names the credential.
    pub serial: u32,
    /// Its generation.
    pub generation: u32,
    /// The PQLINK_KEM_ value of the node's key, or 0 for another KEM.
    pub kem: u8,
    /// The node may dial.
    pub device: bool,
    /// The node may accept.
    pub gateway: bool,
}

impl From<hybrid_kem::fleet::Claims> for Claims {
    fn from(claims: hybrid_kem::fleet::Claims) -> Self {
        Self {
            id: claims.id().into(),
            not_after: claims.not_after().unwrap_or(u64::MAX),
            serial: claims.serial(),
            generation: claims.generation(),
            kem: kem_number(claims.kem()),
            device: claims.role().permits(Role::INITIATOR),
            gateway: claims.role().permits(Role::RESPONDER),
        }
    }
}

/// Checks that the issuer with this key signed `credential` for `public_key`, and reads its claims.
/// After PQLINK_ERR_SIGNATURE they are zeros. Expiry and revocation are left to you, or to a link.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_credential_verify(
    credential: Bytes,
    issuer_key: Bytes,
    public_key: Bytes,
    claims: Option<&mut Claims>,
) -> Status {
    run(|| {
        let claims = cleared(claims)?;
        // SAFETY: the caller's promise.
        let (credential, issuer_key, public_key) =
            unsafe { (credential.get()?, issuer_key.get()?, public_key.get()?) };
        let provider = &mut Algorithms::new(small::MlKem512, small::ChaCha, Fleet(small::MlDsa44));
        let verified = Credential::parse(credential)
            .and_then(|it| it.verify(provider, issuer_key, public_key).map(|()| it));
        *claims = verified.map_err(|_| PQLINK_ERR_SIGNATURE)?.claims().into();
        Ok(())
    })
}

/// Reads what the peer's credential says, or gives PQLINK_NONE unless a fleet session is up.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_peer_claims(
    link: Option<&Link>,
    claims: Option<&mut Claims>,
) -> Status {
    run(|| {
        let claims = cleared(claims)?;
        let session = given(link)?.inner.session().ok_or(PQLINK_NONE)?;
        *claims = session.credential.ok_or(PQLINK_NONE)?.into();
        Ok(())
    })
}

/// ML-DSA.Verify (FIPS 204, algorithm 3): PQLINK_OK, or PQLINK_ERR_SIGNATURE. The key's length chooses
/// ML-DSA-44, 65 or 87. The context has up to 255 bytes. All four are read where they lie, as in flash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_signature_verify(
    public_key: Bytes,
    context: Bytes,
    message: Bytes,
    signature: Bytes,
) -> Status {
    run(|| {
        // SAFETY: the caller's promise.
        let (key, context, message, signature) = unsafe {
            (
                public_key.get()?,
                context.get()?,
                message.get()?,
                signature.get()?,
            )
        };
        let dsa = Dsa::of_public_key(key).ok_or(PQLINK_ERR_SIGNATURE)?;
        let verdict = small::LeanMlDsa.verify_as(dsa, key, context, &[message], signature);
        verdict.map_err(|_| PQLINK_ERR_SIGNATURE)
    })
}
