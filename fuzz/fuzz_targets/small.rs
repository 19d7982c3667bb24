//! `hybrid-kem-small` against `ml-kem` and `ml-dsa`, on damaged keys, ciphertexts and signatures.
//!
//! An input is a selector, a byte of seed, and edits of three bytes each: an offset and a mask.
//! Starting from sound values reaches the checks that random bytes would fail too early to meet.
//! Its ChaCha20-Poly1305 and SHA-256 are compared with RustCrypto's on the bytes as they come.

#![no_main]

use chacha20poly1305::{AeadInOut, KeyInit};
use hybrid_kem_small::{ChaCha20Poly1305, Error, MlDsa, MlKem512, MlKem768, MlKem1024};
use libfuzzer_sys::fuzz_target;
use ml_kem::{Decapsulate, KeyExport};

/// A key of each parameter set, and its signature over "pqlink".
const SIGNED_44: &[u8] = include_bytes!("../../hybrid-kem/small/tests/signed-44.bin");
const SIGNED_65: &[u8] = include_bytes!("../../hybrid-kem/small/tests/signed-65.bin");
const SIGNED_87: &[u8] = include_bytes!("../../hybrid-kem/small/tests/signed-87.bin");

fn edited(parts: [&[u8]; 2], edits: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let mut bytes = parts.concat();
    for &[low, high, mask] in edits.as_chunks().0 {
        let at = usize::from(u16::from_le_bytes([low, high])) % bytes.len();
        bytes[at] ^= mask;
    }
    let second = bytes.split_off(parts[0].len());
    (bytes, second)
}

macro_rules! compare_kem {
    ($set:ident, $seed:expr, $edits:expr) => {{
        let (seed, random) = ([$seed; 64], [!$seed; 32]);
        let private = ml_kem::DecapsulationKey::<ml_kem::$set>::from_seed(seed.into());
        let mut key = [0; $set::ENCAPSULATION_KEY_LEN];
        $set::generate(&seed, &mut key).unwrap();
        assert_eq!(key[..], private.encapsulation_key().to_bytes()[..]);

        let (mut c, mut secret) = ([0; $set::CIPHERTEXT_LEN], [0; 32]);
        $set::encapsulate(&key, &random, &mut c, &mut secret).unwrap();
        let (their_key, their_c) = edited([&key, &c], $edits);

        $set::decapsulate(&seed, &key, &their_c, &mut secret).unwrap();
        let expected = private.decapsulate(their_c[..].try_into().unwrap());
        assert_eq!(secret[..], expected[..]);

        let result = $set::encapsulate(&their_key, &random, &mut c, &mut secret);
        match ml_kem::EncapsulationKey::<ml_kem::$set>::new(their_key[..].try_into().unwrap()) {
            Ok(peer) => {
                let expected = peer.encapsulate_deterministic(&random.into());
                assert_eq!(result, Ok(()));
                assert_eq!((&c[..], &secret[..]), (&expected.0[..], &expected.1[..]));
            }
            Err(_) => assert_eq!(result, Err(Error::EncapsulationKey)),
        }
    }};
}

fn compare_dsa<P: ml_dsa::MlDsaParams, const K: usize, const L: usize>(
    signed: &[u8],
    edits: &[u8],
) {
    let (key, signature) = edited(signed.split_at(MlDsa::<K, L>::PUBLIC_KEY_LEN).into(), edits);
    let peer = ml_dsa::VerifyingKey::<P>::decode(key[..].try_into().unwrap());
    let valid = ml_dsa::Signature::decode(signature[..].try_into().unwrap())
        .is_some_and(|decoded| peer.verify_with_context(b"pqlink", &[], &decoded));
    let result = MlDsa::<K, L>::verify(&key, &[], &[b"pqlink"], &signature);
    let lean = MlDsa::<K, L>::verify_lean(&key, &[], &[b"pqlink"], &signature);
    assert_eq!(lean, result);
    assert_eq!(result.is_ok(), valid);
    assert_eq!(valid, [key, signature].concat() == signed);
}

fn compare_aead(aad_len: u8, bytes: &[u8]) -> Option<()> {
    let (key, rest) = bytes.split_first_chunk::<32>()?;
    let (nonce, rest) = rest.split_first_chunk::<12>()?;
    let (aad, text) = rest.split_at_checked(aad_len.into())?;
    let (mut ours, mut theirs) = (text.to_vec(), text.to_vec());
    let tag = ChaCha20Poly1305::seal(key, nonce, aad, &mut ours).unwrap();
    let peer = chacha20poly1305::ChaCha20Poly1305::new(key.into());
    let expected = peer.encrypt_inout_detached(nonce.into(), aad, (&mut theirs[..]).into());
    assert_eq!((&ours, &tag[..]), (&theirs, &expected.unwrap()[..]));

    let mut forged = tag;
    forged[usize::from(key[0] % 16)] ^= 1 << (key[1] % 8);
    assert!(ChaCha20Poly1305::open(key, nonce, aad, &mut theirs, &forged).is_err());
    assert!(theirs == ours || theirs.iter().all(|&byte| byte == 0));
    ChaCha20Poly1305::open(key, nonce, aad, &mut ours, &tag).unwrap();
    assert_eq!(ours, text);
    Some(())
}

fn compare_sha256(state: u8, bytes: &[u8]) {
    let [mut ours, mut theirs] = [[u32::from_be_bytes([state; 4]); 8]; 2];
    let (blocks, _) = bytes.as_chunks();
    for block in blocks {
        hybrid_kem_small::sha256_compress(&mut ours, block);
    }
    sha2::block_api::compress256(&mut theirs, blocks);
    assert_eq!(ours, theirs);
}

fuzz_target!(|input: &[u8]| {
    let &[selector, seed, ref edits @ ..] = input else {
        return;
    };
    match selector % 6 {
        0 => compare_kem!(MlKem512, seed, edits),
        1 => compare_kem!(MlKem768, seed, edits),
        2 => compare_kem!(MlKem1024, seed, edits),
        3 => match seed % 3 {
            0 => compare_dsa::<ml_dsa::MlDsa44, 4, 4>(SIGNED_44, edits),
            1 => compare_dsa::<ml_dsa::MlDsa65, 6, 5>(SIGNED_65, edits),
            _ => compare_dsa::<ml_dsa::MlDsa87, 8, 7>(SIGNED_87, edits),
        },
        4 => _ = compare_aead(seed, edits),
        _ => compare_sha256(seed, edits),
    }
});
