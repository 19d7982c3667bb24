//! The `backends` figures: each primitive in the libraries that a host could use, with nothing of
//! the link around it. They are the grounds for what `hybrid_kem::provider::Host` names.

use std::hint::black_box;

use aes_gcm::{AeadInOut, KeyInit};
use bench::{Figures, Rounds};
use hybrid_kem::Kem;
use hybrid_kem::provider::{HashBackend, KemBackend, MlDsa44, MlKem768, Sha2, SignatureBackend};

const ROUNDS: u32 = 101;
const KEY: [u8; 32] = [1; 32];
const NONCE: [u8; 12] = [2; 12];
/// A record's header is its associated data.
const HEADER: [u8; hybrid_kem::HEADER_LEN] = [3; _];

type Case<'a> = (&'static str, &'a mut dyn FnMut());

fn main() {
    let mut figures = Figures::default();
    for len in [64, 1420] {
        chacha(&mut figures, len);
        aes_gcm(&mut figures, len);
        sha256(&mut figures, len);
    }
    ml_kem(&mut figures);
    ml_dsa(&mut figures);
    figures.print();
}

fn compare<const N: usize>(figures: &mut Figures, what: &str, calls: u32, cases: [Case<'_>; N]) {
    let libraries = cases.each_ref().map(|case| case.0);
    let rounds = Rounds::cpu_ns(ROUNDS, calls, &mut cases.map(|case| case.1));
    for (case, library) in libraries.into_iter().enumerate() {
        figures.set(format!("{what}_{library}_ns"), rounds.median(case).round());
    }
}

/// Each of these three seals `len` bytes in place, and opens them.
macro_rules! ring_or_aws_lc {
    ($library:ident, $algorithm:ident, $len:expr) => {{
        use $library::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
        let key = LessSafeKey::new(UnboundKey::new(&aead::$algorithm, &KEY).unwrap());
        let (mut record, len) = (vec![0; $len + 16], $len);
        move || {
            let (nonce, header) = (|| Nonce::assume_unique_for_key(NONCE), || Aad::from(HEADER));
            let tag = key.seal_in_place_separate_tag(nonce(), header(), &mut record[..len]);
            record[len..].copy_from_slice(tag.unwrap().as_ref());
            let opened = key.open_in_place(nonce(), header(), black_box(&mut record));
            opened.unwrap();
        }
    }};
}

macro_rules! graviola {
    ($key:expr, $len:expr) => {{
        let (key, mut data, mut tag) = ($key, vec![0; $len], [0; 16]);
        move || {
            key.encrypt(&NONCE, &HEADER, &mut data, &mut tag);
            let opened = key.decrypt(&NONCE, &HEADER, black_box(&mut data), &tag);
            opened.unwrap();
        }
    }};
}

fn rustcrypto<A: AeadInOut + KeyInit>(len: usize) -> impl FnMut() {
    let (key, mut data) = (A::new_from_slice(&KEY).unwrap(), vec![0; len]);
    move || {
        let nonce = NONCE[..].try_into().unwrap();
        let tag = key.encrypt_inout_detached(nonce, &HEADER, data.as_mut_slice().into());
        let data = black_box(data.as_mut_slice()).into();
        let opened = key.decrypt_inout_detached(nonce, &HEADER, data, &tag.unwrap());
        opened.unwrap();
    }
}

fn chacha(figures: &mut Figures, len: usize) {
    use graviola::aead::ChaCha20Poly1305;
    let cases: [Case<'_>; _] = [
        (
            "aws_lc",
            &mut ring_or_aws_lc!(aws_lc_rs, CHACHA20_POLY1305, len),
        ),
        ("ring", &mut ring_or_aws_lc!(ring, CHACHA20_POLY1305, len)),
        ("graviola", &mut graviola!(ChaCha20Poly1305::new(KEY), len)),
        (
            "rustcrypto",
            &mut rustcrypto::<chacha20poly1305::ChaCha20Poly1305>(len),
        ),
    ];
    compare(figures, &format!("chacha_{len}"), 200, cases);
}

fn aes_gcm(figures: &mut Figures, len: usize) {
    let cases: [Case<'_>; _] = [
        ("aws_lc", &mut ring_or_aws_lc!(aws_lc_rs, AES_256_GCM, len)),
        ("ring", &mut ring_or_aws_lc!(ring, AES_256_GCM, len)),
        (
            "graviola",
            &mut graviola!(graviola::aead::AesGcm::new(&KEY), len),
        ),
        ("rustcrypto", &mut rustcrypto::<aes_gcm::Aes256Gcm>(len)),
    ];
    compare(figures, &format!("aesgcm_{len}"), 200, cases);
}

fn sha256(figures: &mut Figures, len: usize) {
    use graviola::hashing::Hash;
    let bytes = vec![0; len];
    let data = || black_box(&bytes[..]);
    let cases: [Case<'_>; _] = [
        ("aws_lc", &mut || {
            black_box(aws_lc_rs::digest::digest(
                &aws_lc_rs::digest::SHA256,
                data(),
            ));
        }),
        ("ring", &mut || {
            black_box(ring::digest::digest(&ring::digest::SHA256, data()));
        }),
        ("graviola", &mut || {
            black_box(graviola::hashing::Sha256::hash(data()));
        }),
        ("rustcrypto", &mut || {
            Sha2.hash(&[data()], black_box(&mut [0; 32])).unwrap();
        }),
    ];
    compare(figures, &format!("sha256_{len}"), 200, cases);
}

/// A key generation, an encapsulation to the key's bytes, and a decapsulation. `ring` has no ML-KEM.
fn ml_kem(figures: &mut Figures) {
    let cases: [Case<'_>; _] = [
        ("aws_lc", &mut || {
            use aws_lc_rs::kem::{DecapsulationKey, EncapsulationKey, ML_KEM_768};
            let secret = DecapsulationKey::generate(&ML_KEM_768).unwrap();
            let public = secret.encapsulation_key().unwrap().key_bytes().unwrap();
            let public = EncapsulationKey::new(&ML_KEM_768, public.as_ref()).unwrap();
            black_box(secret.decapsulate(public.encapsulate().unwrap().0).unwrap());
        }),
        ("graviola", &mut || {
            use graviola::key_agreement::mlkem768::{DecapKey, EncapKey};
            let secret = DecapKey::generate().unwrap();
            let public = EncapKey::from_bytes(&secret.encapsulation_key().as_bytes()).unwrap();
            black_box(secret.decaps(&public.encaps().unwrap().1));
        }),
        ("rustcrypto", &mut || {
            let (kem, seed) = (Kem::MlKem768, black_box([1; 64]));
            let (mut public, mut ciphertext, mut shared) = ([0; 1184], [0; 1088], [0; 32]);
            let secret = MlKem768.generate(kem, &seed, &mut public).unwrap();
            let sent = MlKem768.encapsulate(kem, &public, &seed, &mut ciphertext, &mut shared);
            let taken = MlKem768.decapsulate(&secret, &public, &ciphertext, black_box(&mut shared));
            sent.and(taken).unwrap();
        }),
    ];
    compare(figures, "mlkem768", 4, cases);
}

/// A verification, from the key's bytes. Only these two libraries have ML-DSA.
fn ml_dsa(figures: &mut Figures) {
    use aws_lc_rs::signature::{self, KeyPair, PqdsaKeyPair, UnparsedPublicKey};
    let key = PqdsaKeyPair::from_seed(&signature::ML_DSA_44_SIGNING, &KEY).unwrap();
    let (message, mut signed) = ([0; 1200], [0; 2420]);
    key.sign(&message, &mut signed).unwrap();
    let public = key.public_key().as_ref().try_into().unwrap();
    let cases: [Case<'_>; _] = [
        ("aws_lc", &mut || {
            let key = UnparsedPublicKey::new(&signature::ML_DSA_44, public);
            key.verify(&message, &signed).unwrap();
        }),
        ("rustcrypto", &mut || {
            MlDsa44.verify(public, &[], &[&message], &signed).unwrap();
        }),
    ];
    compare(figures, "mldsa44_verify", 4, cases);
}
