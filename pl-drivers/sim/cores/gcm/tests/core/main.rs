//! The driver against the Verilated core and the DMA model.

mod answers;
mod faults;
mod keys;
mod packets;

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use pl_drivers::gcm::{Key, dma_config};
use pl_sim::{Bench, Mode};
use pl_sim_gcm::Gcm;

const MODES: [Mode; 2] = [Mode::Simple, Mode::ScatterGather];
const KEY: [u8; 32] = [0x4B; 32];
const NONCE: [u8; 12] = *b"nonce nonce!";
const TEXT: [u8; 400] = [0x77; 400];

/// A driver with four slots and `KEY` loaded.
fn start(mode: Mode) -> (Bench, Gcm, Key) {
    let bench = pl_sim_gcm::bench(mode);
    let mut gcm = pl_sim_gcm::open(&bench, dma_config(4, 96, 400)).unwrap();
    let key = gcm.load_key(&KEY).unwrap();
    (bench, gcm, key)
}

/// The `aes-gcm` crate's ciphertext and tag.
fn reference(key: &[u8; 32], nonce: &[u8; 12], aad: &[u8], text: &[u8]) -> (Vec<u8>, [u8; 16]) {
    let mut text = text.to_vec();
    let cipher = Aes256Gcm::new(key.into());
    let tag = cipher.encrypt_inout_detached(nonce.into(), aad, text.as_mut_slice().into());
    (text, tag.unwrap().into())
}

fn assert_works(gcm: &mut Gcm, key: &Key, bytes: &[u8; 32]) {
    let mut text = TEXT.to_vec();
    let tag = gcm.seal(key, &NONCE, b"aad", &mut text).unwrap();
    assert_eq!((text, tag), reference(bytes, &NONCE, b"aad", &TEXT));
}
