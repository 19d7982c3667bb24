//! X-Wing takes an X25519 point of small order, as the specification says.

use hybrid_kem::Kem;
use hybrid_kem::provider::{KemBackend, MlKem768, XWing};
use sha3::{Digest, Sha3_256};
use shake::{ExtendableOutput, Shake256};

/// The points of order 2 and 4, whose every multiple gives a secret of zeros.
const POINTS: [[u8; 32]; 2] = [[0; 32], {
    let mut one = [0; 32];
    one[0] = 1;
    one
}];

fn with_zero_secret(ml_kem: &[u8; 32], ciphertext: &[u8], public: &[u8]) -> [u8; 32] {
    Sha3_256::digest([ml_kem, &[0; 32], ciphertext, public, br"\.//^\"].concat()).into()
}

#[test]
fn a_zero_x25519_secret_goes_into_the_hash_like_any_other() {
    let (seed, random) = ([7; 64], [9; 64]);
    let (mut public, mut inner_seed) = ([0; 1216], [0; 64]);
    let key = XWing.generate(Kem::XWing, &seed, &mut public).unwrap();
    Shake256::digest_xof(&seed[..32], &mut inner_seed);
    let mut inner_public = [0; 1184];
    MlKem768
        .generate(Kem::MlKem768, &inner_seed, &mut inner_public)
        .unwrap();
    let (mut inner_ciphertext, mut inner) = ([0; 1088], [0; 32]);
    MlKem768
        .encapsulate(
            Kem::MlKem768,
            &inner_public,
            &random,
            &mut inner_ciphertext,
            &mut inner,
        )
        .unwrap();

    for point in POINTS {
        let (mut ciphertext, mut shared) = ([&inner_ciphertext[..], &point].concat(), [0; 32]);
        XWing
            .decapsulate(&key, &public, &ciphertext, &mut shared)
            .unwrap();
        assert_eq!(shared, with_zero_secret(&inner, &point, &public[1184..]));

        let weak = [&inner_public[..], &point].concat();
        XWing
            .encapsulate(Kem::XWing, &weak, &random, &mut ciphertext, &mut shared)
            .unwrap();
        assert_eq!(
            shared,
            with_zero_secret(&inner, &ciphertext[1088..], &point)
        );
    }
}
