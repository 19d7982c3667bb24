//! Markers by which a [`KemBackend`](super::KemBackend) sizes the buffers.

use crate::noise::buffer_len;
use crate::{Cipher, Kem, Pattern, Suite};

pub(crate) use self::sealed::{Buffer, Lengths};

/// One of this module's markers.
pub trait Sizes: Lengths {}

mod sealed {
    pub trait Buffer: AsRef<[u8]> + AsMut<[u8]> + Clone + Send + Sync {
        const ZERO: Self;
        const LEN: usize;
    }

    impl<const N: usize> Buffer for [u8; N] {
        const ZERO: Self = [0; N];
        const LEN: usize = N;
    }

    pub trait Lengths {
        type PublicKey: Buffer;
        type Psk: Buffer;
        type Pinned: Buffer;
        type Fleet: Buffer;
    }
}

const fn len(pattern: Pattern, kem: Kem) -> usize {
    buffer_len(Suite::new(pattern, kem, Cipher::ChaCha))
}

macro_rules! marker {
    ($(#[$doc:meta] $name:ident = $kem:expr;)*) => {$(
        #[$doc]
        #[derive(Debug)]
        pub enum $name {}

        impl Sizes for $name {}

        impl Lengths for $name {
            type PublicKey = [u8; $kem.public_key_len()];
            type Psk = [u8; len(Pattern::Psk, $kem)];
            type Pinned = [u8; len(Pattern::Pinned, $kem)];
            type Fleet = [u8; len(Pattern::Fleet, $kem)];
        }
    )*};
}

marker! {
    /// Room for ML-KEM-512.
    UpTo512 = Kem::MlKem512;
    /// Room for ML-KEM-512 and ML-KEM-768.
    UpTo768 = Kem::MlKem768;
    /// Room for ML-KEM-512, ML-KEM-768 and X-Wing.
    UpToXWing = Kem::XWing;
    /// Room for every KEM.
    UpTo1024 = Kem::MlKem1024;
}
