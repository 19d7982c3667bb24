//! The peers, each with both ends in memory and its long-term keys loaded beforehand.

use std::hint::black_box;
use std::sync::Arc;

use boringtun::noise::rate_limiter::RateLimiter;
use boringtun::noise::{Tunn, TunnResult};
use boringtun::x25519::{PublicKey, StaticSecret};
use clatter::error::KemResult;
use clatter::traits::{CryptoComponent, Rng};
use clatter::{Handshaker, KeyPair, PqHandshake};
use hybrid_kem::Kem;
use hybrid_kem::provider::{KemBackend, MlKem768};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

pub struct WireGuard {
    ends: [Tunn; 2],
    buffers: [[u8; 2048]; 2],
}

impl WireGuard {
    pub fn new() -> Self {
        let secrets = [1, 2].map(|byte| StaticSecret::from([byte; 32]));
        let ends = [0, 1].map(|side| {
            // The default limit would answer a benchmark's pace with cookies.
            let limiter = Arc::new(RateLimiter::new(&PublicKey::from(&secrets[side]), u64::MAX));
            let peer = PublicKey::from(&secrets[1 - side]);
            Tunn::new(
                secrets[side].clone(),
                peer,
                None,
                None,
                side as u32,
                Some(limiter),
            )
        });
        let mut pair = Self {
            ends,
            buffers: [[0; 2048]; 2],
        };
        pair.handshake();
        pair
    }

    /// Initiation, response, and the keepalive that confirms the session.
    pub fn handshake(&mut self) {
        let ([a, b], [first, second]) = (&mut self.ends, &mut self.buffers);
        let initiation = sent(a.format_handshake_initiation(first, true));
        let response = sent(b.decapsulate(None, initiation, second));
        let keepalive = sent(a.decapsulate(None, response, first));
        assert!(matches!(
            b.decapsulate(None, keepalive, second),
            TunnResult::Done
        ));
    }

    pub fn record(&mut self, packet: &[u8]) {
        let ([a, b], [first, second]) = (&mut self.ends, &mut self.buffers);
        let record = black_box(sent(a.encapsulate(packet, first)));
        assert!(matches!(
            black_box(b.decapsulate(None, record, second)),
            TunnResult::WriteToTunnelV4(..)
        ));
    }
}

fn sent(result: TunnResult<'_>) -> &[u8] {
    match result {
        TunnResult::WriteToNetwork(datagram) => datagram,
        other => panic!("boringtun sent nothing: {other:?}"),
    }
}

/// WireGuard carries only IP, so every record is an IPv4 packet of `len` bytes.
pub fn ip_packet(len: usize) -> Vec<u8> {
    let mut packet = vec![0x45; len];
    packet[2..4].copy_from_slice(&(len as u16).to_be_bytes());
    packet
}

/// Seals and opens in place with the back end's own AES-GCM, and a record's 12 bytes of associated data.
pub fn bare_cipher(len: usize) -> impl FnMut() {
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &[1; 32]).unwrap());
    let mut data = vec![0; len];
    move || {
        let (nonce, header) = (
            || Nonce::assume_unique_for_key(black_box([2; 12])),
            || Aad::from([3; 12]),
        );
        let tag = key
            .seal_in_place_separate_tag(nonce(), header(), &mut data)
            .unwrap();
        key.open_in_place_separate_tag(nonce(), header(), tag, black_box(&mut data), 0..)
            .unwrap();
    }
}

type Secret = <MlKem768 as KemBackend>::Secret;

thread_local! {
    /// The two static keys and the latest ephemeral one. `clatter` passes secret keys as bytes;
    /// passing an index spares it expanding each one again, as we are spared.
    static SECRETS: std::cell::RefCell<Vec<Secret>> = const { std::cell::RefCell::new(Vec::new()) };
}

/// Our own ML-KEM-768 back end, plugged into `clatter`.
#[derive(Clone)]
struct SameKem;

impl CryptoComponent for SameKem {
    fn name() -> &'static str {
        "MLKEM768"
    }
}

fn seed(rng: &mut impl Rng) -> [u8; 64] {
    let mut seed = [0; 64];
    rng.fill_bytes(&mut seed);
    seed
}

impl clatter::traits::Kem for SameKem {
    type SecretKey = [u8; 1];
    type PubKey = [u8; 1184];
    type Ct = [u8; 1088];
    type Ss = [u8; 32];

    fn genkey_rng<R: Rng>(rng: &mut R) -> KemResult<KeyPair<Self::PubKey, Self::SecretKey>> {
        let mut public = [0; 1184];
        SECRETS.with_borrow_mut(|secrets| {
            secrets.truncate(2);
            secrets.push(
                MlKem768
                    .generate(Kem::MlKem768, &seed(rng), &mut public)
                    .unwrap(),
            );
            Ok(KeyPair::new(public, [secrets.len() as u8 - 1]))
        })
    }

    fn encapsulate<R: Rng>(public: &[u8], rng: &mut R) -> KemResult<(Self::Ct, Self::Ss)> {
        let (mut ciphertext, mut shared) = ([0; 1088], [0; 32]);
        MlKem768
            .encapsulate(
                Kem::MlKem768,
                public,
                &seed(rng),
                &mut ciphertext,
                &mut shared,
            )
            .unwrap();
        Ok((ciphertext, shared))
    }

    fn decapsulate(ciphertext: &[u8], index: &[u8]) -> KemResult<Self::Ss> {
        let mut shared = [0; 32];
        SECRETS
            .with_borrow(|secrets| {
                MlKem768.decapsulate(
                    &secrets[usize::from(index[0])],
                    &[],
                    ciphertext,
                    &mut shared,
                )
            })
            .unwrap();
        Ok(shared)
    }
}

/// The two pqKK messages alone: no cookie, fragments or confirmation.
pub fn noise_handshake() -> impl FnMut() {
    use clatter::crypto::{cipher::ChaChaPoly, hash::Sha256};
    let keys = [(); 2].map(|()| <SameKem as clatter::traits::Kem>::genkey().unwrap());
    let mut wire = [0; 4096];
    move || {
        let mut ends = [0, 1].map(|side| {
            let (own, peer) = (Some(keys[side].clone()), Some(keys[1 - side].public));
            let pattern = clatter::handshakepattern::noise_pqkk();
            PqHandshake::<SameKem, SameKem, ChaChaPoly, Sha256>::new(
                pattern,
                &[],
                side == 0,
                own,
                None,
                peer,
                None,
            )
            .unwrap()
        });
        for from in [0, 1] {
            let len = ends[from].write_message(&[], &mut wire).unwrap();
            ends[1 - from].read_message(&wire[..len], &mut []).unwrap();
        }
        black_box(ends.map(|end| end.finalize().unwrap()));
    }
}
