//! The server's own key schedule and record protection, on other code than the client's.

use aes_gcm::aes::Aes128;
use aes_gcm::aes::cipher::BlockCipherEncrypt;
use aes_gcm::{AeadInOut, Aes128Gcm, KeyInit};
use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};

use super::vector;
use crate::end::Transport;

pub(super) fn hmac(key: &[u8], message: &[u8]) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
    mac.chain_update(message).finalize().into_bytes().to_vec()
}

pub(super) fn hash(bytes: &[u8]) -> Vec<u8> {
    Sha256::digest(bytes).to_vec()
}

pub(super) fn expand(
    transport: Transport,
    secret: &[u8],
    label: &str,
    context: &[u8],
    len: u8,
) -> Vec<u8> {
    let prefix = if transport == Transport::Tls {
        "tls13 "
    } else {
        "dtls13"
    };
    let label = vector(1, format!("{prefix}{label}").as_bytes());
    hmac(
        secret,
        &[&[0, len][..], &label, &vector(1, context), &[1]].concat(),
    )[..len.into()]
        .to_vec()
}

/// One direction of one epoch, under AES-128-GCM.
pub(super) struct Keys {
    pub(super) epoch: u64,
    pub(super) secret: Vec<u8>,
    pub(super) sequence: u64,
    transport: Transport,
}

impl Keys {
    pub(super) fn new(transport: Transport, epoch: u64, secret: Vec<u8>) -> Self {
        Self {
            epoch,
            secret,
            sequence: 0,
            transport,
        }
    }

    pub(super) fn next(&self) -> Self {
        Self::new(
            self.transport,
            self.epoch + 1,
            self.expand("traffic upd", 32),
        )
    }

    fn expand(&self, label: &str, len: u8) -> Vec<u8> {
        expand(self.transport, &self.secret, label, &[], len)
    }

    fn cipher(&self, sequence: u64) -> (Aes128Gcm, [u8; 12]) {
        let (iv, count) = (self.expand("iv", 12), u128::from(sequence).to_be_bytes());
        let nonce = std::array::from_fn(|i| iv[i] ^ count[4 + i]);
        (
            Aes128Gcm::new_from_slice(&self.expand("key", 16)).unwrap(),
            nonce,
        )
    }

    pub(super) fn seal(&self, sequence: u64, header: &[u8], mut inner: Vec<u8>) -> Vec<u8> {
        let (cipher, nonce) = self.cipher(sequence);
        let tag = cipher.encrypt_inout_detached(&nonce.into(), header, inner.as_mut_slice().into());
        [inner, tag.unwrap().to_vec()].concat()
    }

    pub(super) fn open(
        &self,
        sequence: u64,
        header: &[u8],
        payload: &[u8],
    ) -> Option<(u8, Vec<u8>)> {
        let ((cipher, nonce), (inner, tag)) =
            (self.cipher(sequence), payload.split_last_chunk::<16>()?);
        let mut inner = inner.to_vec();
        let opened = cipher.decrypt_inout_detached(
            &nonce.into(),
            header,
            inner.as_mut_slice().into(),
            tag.into(),
        );
        opened.ok().and_then(|()| Some((inner.pop()?, inner)))
    }

    pub(super) fn mask(&self, payload: &[u8], number: &mut [u8]) {
        let mut block = (*payload.first_chunk::<16>().unwrap()).into();
        Aes128::new_from_slice(&self.expand("sn", 16))
            .unwrap()
            .encrypt_block(&mut block);
        number
            .iter_mut()
            .zip(block)
            .for_each(|(byte, mask)| *byte ^= mask);
    }
}
