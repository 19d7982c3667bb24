//! Memcheck reports a branch or an address that depends on undefined memory. With the secrets
//! marked undefined, it reports those that depend on a secret.
//!
//! The crate declares two derived values public: ρ, which is part of the public key, and whether a
//! tag was right.

use std::hint::black_box;

use hybrid_kem_small::{ChaCha20Poly1305, Error, MlKem, sha3_256, sha256_compress, shake256};

unsafe extern "C" {
    fn mark_secret(bytes: *mut u8, len: usize);
    fn mark_public(bytes: *mut u8, len: usize);
    safe fn errors_so_far() -> std::ffi::c_uint;
}

fn secret(bytes: &mut [u8]) {
    // SAFETY: the range is a live slice, and its contents stay as they are.
    unsafe { mark_secret(bytes.as_mut_ptr(), bytes.len()) }
}

#[unsafe(export_name = "pqlink_declassify")]
fn public(bytes: &mut [u8]) {
    // SAFETY: the range is a live slice, and its contents stay as they are.
    unsafe { mark_public(bytes.as_mut_ptr(), bytes.len()) }
}

fn kem<const K: usize>(number: u8) -> Result<[u8; 32], Error> {
    let (mut seed, mut random) = ([number; 64], [number; 32]);
    secret(&mut seed);
    secret(&mut random);
    let mut key = vec![0; MlKem::<K>::ENCAPSULATION_KEY_LEN];
    let mut expanded = vec![0; MlKem::<K>::EXPANDED_KEY_LEN];
    let mut c = vec![0; MlKem::<K>::CIPHERTEXT_LEN];
    let mut shared = [0; 32];

    MlKem::<K>::generate(&seed, black_box(&mut key))?;
    MlKem::<K>::generate_expanded(&seed, &mut key, &mut expanded)?;
    public(&mut key);
    // The encapsulation key and its hash, between ŝ and z.
    public(&mut expanded[384 * K..][..key.len() + 32]);
    MlKem::<K>::check_expanded_key(&expanded)?;

    // The ciphertext stays marked: not even that steers anything.
    MlKem::<K>::encapsulate(&key, &random, &mut c, black_box(&mut shared))?;
    for damage in [0, 1] {
        c[usize::from(number)] ^= damage;
        MlKem::<K>::decapsulate_expanded(&expanded, &c, black_box(&mut shared))?;
        MlKem::<K>::decapsulate(&seed, &key, &c, black_box(&mut shared))?;
    }
    Ok(shared)
}

fn main() -> Result<(), Error> {
    let mut shared = [0; 32];
    for number in 0..3 {
        let secrets = [kem::<2>(number)?, kem::<3>(number)?, kem::<4>(number)?];
        let mut stream = [0; 301];
        shake256(&[secrets.as_flattened()], &mut stream);
        sha3_256(&[&stream[..3], &stream[3..]], &mut shared);
        sha256_compress(black_box(&mut [0; 8]), &stream.as_chunks().0[0]);
        let (aad, data) = stream.split_at_mut(21);
        let mut tag = ChaCha20Poly1305::seal(&shared, &[0; 12], aad, data)?;
        ChaCha20Poly1305::open(&shared, &[0; 12], aad, data, &tag)?;
        tag[0] ^= 1;
        assert_eq!(
            ChaCha20Poly1305::open(&shared, &[0; 12], aad, data, &tag),
            Err(Error::Tag)
        );
    }
    assert_eq!(
        errors_so_far(),
        0,
        "a secret steered a branch or an address"
    );

    eprintln!("control: valgrind must now report one look-up by a shared secret");
    black_box(black_box(&[0u8; 256])[usize::from(shared[0])]);
    assert_eq!(errors_so_far(), 1, "the control went unnoticed");
    Ok(())
}
