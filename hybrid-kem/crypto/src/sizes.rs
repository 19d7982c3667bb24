//! Markers by which a [`KemBackend`](crate::KemBackend) sizes its callers' buffers.

use crate::Kem;

/// One of this module's markers.
pub trait Sizes: sealed::Sealed {
    /// The KEM with the longest keys and ciphertexts that there is room for.
    const LARGEST: Kem;
    /// Of four buffers, sized for ML-KEM-512, ML-KEM-768, X-Wing and ML-KEM-1024, the one for
    /// [`LARGEST`](Self::LARGEST). Stable Rust cannot compute an array's length from that constant.
    type Select<A: Buffer, B: Buffer, C: Buffer, D: Buffer>: Buffer;
}

/// An array of bytes.
pub trait Buffer: AsRef<[u8]> + AsMut<[u8]> + Clone + Send + Sync + sealed::Sealed {
    /// All zeros.
    const ZERO: Self;
    /// The length in bytes.
    const LEN: usize;
}

/// Room for a public key, or for a ciphertext, which is never longer.
pub type PublicKey<S> = <S as Sizes>::Select<
    [u8; Kem::MlKem512.public_key_len()],
    [u8; Kem::MlKem768.public_key_len()],
    [u8; Kem::XWing.public_key_len()],
    [u8; Kem::MlKem1024.public_key_len()],
>;

mod sealed {
    pub trait Sealed {}
}

impl<const N: usize> sealed::Sealed for [u8; N] {}

impl<const N: usize> Buffer for [u8; N] {
    const ZERO: Self = [0; N];
    const LEN: usize = N;
}

macro_rules! marker {
    ($(#[$doc:meta] $name:ident = $kem:expr, $selected:ident;)*) => {$(
        #[$doc]
        #[derive(Debug)]
        pub enum $name {}

        impl sealed::Sealed for $name {}

        impl Sizes for $name {
            const LARGEST: Kem = $kem;
            type Select<A: Buffer, B: Buffer, C: Buffer, D: Buffer> = $selected;
        }
    )*};
}

marker! {
    /// Room for ML-KEM-512.
    UpTo512 = Kem::MlKem512, A;
    /// Room for ML-KEM-512 and ML-KEM-768.
    UpTo768 = Kem::MlKem768, B;
    /// Room for ML-KEM-512, ML-KEM-768 and X-Wing.
    UpToXWing = Kem::XWing, C;
    /// Room for every KEM.
    UpTo1024 = Kem::MlKem1024, D;
}
