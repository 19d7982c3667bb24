//! The traits by which signature algorithms plug in.

use super::BackendError;

/// One signature algorithm, as TLS and X.509 name it.
#[derive(Debug, PartialEq, Eq)]
pub struct SignatureAlgorithm {
    /// Its `SignatureScheme` (RFC 8446, section 4.2.3).
    pub scheme: u16,
    /// The `AlgorithmIdentifier` of its public keys, in DER, less the outer tag and length.
    pub key_id: &'static [u8],
    /// The `AlgorithmIdentifier` of its signatures on certificates, likewise.
    pub certificate_id: &'static [u8],
}

/// Checks signatures. `()` has no algorithm, and a pair has those of both its halves.
pub trait Verifier {
    /// False only for a back end with no algorithm, so that no certificate code is linked.
    const PRESENT: bool = true;

    /// The algorithms from index 0 on, best first. The first twelve are offered to the server.
    fn algorithm(&self, index: usize) -> Option<&'static SignatureAlgorithm>;

    /// Checks a signature by one of those algorithms. `key` is the content of the
    /// `subjectPublicKey`. It and `signature` are the server's bytes, of any length.
    ///
    /// # Errors
    /// [`BackendError::Rejected`] if either is malformed, or the signature is wrong.
    fn verify(
        &mut self,
        algorithm: &SignatureAlgorithm,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), BackendError>;
}

/// Signs with the key of a client's certificate, which may never leave a secure element.
pub trait Signer: Send {
    /// The `SignatureScheme` of its signatures. If the server does not take it, no certificate is
    /// sent.
    fn scheme(&self) -> u16;

    /// The length of its longest signature.
    fn max_len(&self) -> usize;

    /// Signs `message`, which has not been hashed, and returns the signature's length.
    /// `signature` has [`max_len`](Self::max_len) bytes. No message is signed twice.
    fn sign(&mut self, message: &[u8], signature: &mut [u8]) -> Result<usize, BackendError>;
}

pub(crate) fn algorithms(
    verifier: &impl Verifier,
) -> impl Iterator<Item = &'static SignatureAlgorithm> {
    (0..usize::from(u8::MAX)).map_while(|index| verifier.algorithm(index))
}

impl Verifier for () {
    const PRESENT: bool = false;

    fn algorithm(&self, _: usize) -> Option<&'static SignatureAlgorithm> {
        None
    }

    fn verify(
        &mut self,
        _: &SignatureAlgorithm,
        _: &[u8],
        _: &[u8],
        _: &[u8],
    ) -> Result<(), BackendError> {
        Err(BackendError::Unsupported)
    }
}

impl<A: Verifier, B: Verifier> Verifier for (A, B) {
    const PRESENT: bool = A::PRESENT || B::PRESENT;

    fn algorithm(&self, index: usize) -> Option<&'static SignatureAlgorithm> {
        algorithms(&self.0).chain(algorithms(&self.1)).nth(index)
    }

    fn verify(
        &mut self,
        algorithm: &SignatureAlgorithm,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), BackendError> {
        let is_first = algorithms(&self.0).any(|it| it == algorithm);
        match is_first {
            true => self.0.verify(algorithm, key, message, signature),
            false => self.1.verify(algorithm, key, message, signature),
        }
    }
}
