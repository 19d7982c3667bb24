use hmac::{Hmac, KeyInit, Mac};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};
use sha2::{Digest, Sha256};

use crate::{HashBackend, Sha2, small};

fn hmac(key: &[u8], message: &[u8]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
    mac.chain_update(message).finalize().into_bytes().into()
}

fn agrees_with_the_crates<H: HashBackend>(mut backend: H) {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let (mut key, mut bytes, mut out) = ([0; 32], [0; 300], [0; 32]);
    for len in (0..=bytes.len()).flat_map(|len| [len; 8]) {
        rng.fill_bytes(&mut key);
        rng.fill_bytes(&mut bytes);
        let message = &bytes[..len];
        let (first, rest) = message.split_at(rng.next_u32() as usize % (len + 1));
        let (second, third) = rest.split_at(rng.next_u32() as usize % (rest.len() + 1));
        let parts = [first, second, third];

        backend.hash(&parts, &mut out).unwrap();
        assert_eq!(out, *Sha256::digest(message));
        backend.mac(&(&key).into(), &parts, &mut out).unwrap();
        assert_eq!(out, hmac(&key, message));
        // The message serves as a key of every length too.
        backend.hmac(message, &parts, &mut out).unwrap();
        assert_eq!(out, hmac(message, message));

        let (mut transcript, mut so_far) = (backend.begin().unwrap(), 0);
        for part in parts {
            backend.update(&mut transcript, part).unwrap();
            backend.digest(&transcript, &mut out).unwrap();
            so_far += part.len();
            assert_eq!(out, *Sha256::digest(&message[..so_far]));
        }
    }
}

#[test]
fn both_back_ends_agree_with_the_crates_at_every_length_however_it_is_cut() {
    agrees_with_the_crates(Sha2);
    agrees_with_the_crates(small::Sha256);
}
