//! The AES-GCM core: a failed open releases nothing, a fault holds, and recovery works.

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use pl_drivers::Error;
use pl_drivers::gcm::{Gcm, dma_config};

use super::board::{Board, Core, Hasty, Lie, Memory, Port, Written};

#[derive(Default)]
struct StandIn {
    key_bytes: Vec<u8>,
    keys: [Option<Aes256Gcm>; 32],
}

impl Core for StandIn {
    fn read(&mut self, offset: usize, written: &Written) -> u32 {
        match offset {
            0 => u32::from_be_bytes(*b"PQGC"),
            4 => 1 << 16,
            0x1C => (0..32)
                .map(|i| u32::from(self.keys[i].is_some()) << i)
                .sum(),
            _ => written.at(offset),
        }
    }

    fn write(&mut self, offset: usize, value: u32) {
        match offset {
            0x10 => self.key_bytes.extend(value.to_be_bytes()),
            0x14 => {
                let bytes = std::mem::take(&mut self.key_bytes);
                self.keys[value as usize] = Aes256Gcm::new_from_slice(&bytes).ok();
            }
            0x18 => (0..32)
                .filter(|i| value >> i & 1 != 0)
                .for_each(|i| self.keys[i] = None),
            _ => {}
        }
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        let (aad_len, len) = (usize::from(request[4]), usize::from(request[8]));
        let (nonce, aad) = (
            request[12..24].try_into().unwrap(),
            &request[24..][..aad_len],
        );
        let mut text = request[24 + aad_len.next_multiple_of(4)..][..len].to_vec();
        let (mut tag, buffer) = (
            vec![0; 16 * usize::from(1 - request[1])],
            (&mut text[..]).into(),
        );
        let verdict = match &self.keys[usize::from(request[0])] {
            None => 3,
            Some(key) if request[1] == 0 => {
                tag = key
                    .encrypt_inout_detached(nonce, aad, buffer)
                    .unwrap()
                    .to_vec();
                1
            }
            Some(key) => {
                let tag = request.last_chunk::<16>().unwrap().into();
                1 + u8::from(key.decrypt_inout_detached(nonce, aad, buffer, tag).is_err())
            }
        };
        text.resize(len.next_multiple_of(4), 0);
        [&text[..], &tag, &[verdict, 0, request[2], request[3]]].concat()
    }
}

fn exercise(gcm: &mut Gcm<Port, Memory, Hasty>, len: usize) -> Result<(), Error> {
    let (key, nonce) = (gcm.load_key(&[1; 32])?, [2; 12]);
    let plaintext = vec![3; len];
    let queued = gcm.submit_seal(&key, &nonce, b"aad", &plaintext)?;
    let unwanted = gcm.submit_seal(&key, &nonce, b"", b"")?;
    let mut text = plaintext.clone();
    let sealed = gcm.seal(&key, &nonce, b"aad", &mut text);
    assert!(sealed.is_ok() || text.iter().all(|&byte| byte == 0));
    let tag = sealed?;
    gcm.cancel(unwanted);

    let opening = gcm.submit_open(&key, &nonce, b"aad", &text, &tag)?;
    let mut opened = vec![0; len];
    let verdict = gcm.finish_open(opening, &mut opened);
    assert!(verdict.is_ok() || opened.iter().all(|&byte| byte == 0));
    verdict?;
    let same = gcm.finish_seal(queued, &mut text)? == tag && opened == plaintext;
    gcm.unload_key(key)?;
    if same { Ok(()) } else { Err(Error::SelfTest) }
}

pub(crate) fn run(choice: u8, lies: &[Lie]) {
    let board = Board::new(StandIn::default(), choice >= 128);
    board.lie(lies);
    let config = dma_config(3, 20, 64);
    let Ok(mut gcm) = Gcm::new(board.core(), board.dma(), board.memory(), config, Hasty) else {
        return assert!(board.turn_honest());
    };
    let first = exercise(&mut gcm, usize::from(choice % 65));
    if let Some(fault) = gcm.fault() {
        assert_eq!(gcm.load_key(&[0; 32]).err(), Some(fault));
    }
    // Once the device is honest again, so is the driver.
    assert!(board.turn_honest() || first.is_ok());
    gcm.recover().unwrap();
    exercise(&mut gcm, 33).unwrap();
    drop(gcm);
    assert!(board.is_wiped());
}
