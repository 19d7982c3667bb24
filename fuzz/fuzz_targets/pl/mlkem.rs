//! The ML-KEM core: a fault holds, no key slot leaks, recovery works, and nothing stays in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hybrid_kem_small::{MlKem512, MlKem768, MlKem1024};
use pl_drivers::Error;
use pl_drivers::mlkem::{self, MlKem, ParameterSet, Request};

use super::board::{Board, Core, Hasty, Lie, Memory, Port, Written};

const SLOTS: usize = 3;
const RUNNING: u32 = 0x11;

/// A command without its slot, the key in that slot, and the packet.
type Question = (u32, Vec<u8>, Vec<u8>);
/// The reply and, for a new key, the key. `None` if a key failed its check.
type Answer = Option<(Vec<u8>, Vec<u8>)>;

thread_local! {
    /// Every run repeats the self-test, whose arithmetic would take nearly all the time.
    static ANSWERS: RefCell<BTreeMap<Question, Answer>> = RefCell::default();
}

/// The driver looks only at the `ek` inside an expanded key, so here the rest is just the seed.
macro_rules! compute {
    ($set:ident, $question:expr) => {{
        const PUBLIC: usize = $set::ENCAPSULATION_KEY_LEN;
        let expand = |seed: &[u8; 64]| {
            let mut key = vec![0; 2 * PUBLIC + 32];
            key[..64].copy_from_slice(seed);
            $set::generate(seed, &mut key[PUBLIC - 32..][..PUBLIC]).unwrap();
            key
        };
        let public = |key: &[u8]| key[PUBLIC - 32..][..PUBLIC].to_vec();
        let (command, key, packet) = $question;
        let mut secret = [0; 32];
        match command & 3 {
            0 => {
                let key = expand(packet.first_chunk().unwrap());
                let exported = command & 1 << 12 != 0;
                Some((if exported { key.clone() } else { public(&key) }, key))
            }
            1 => (expand(packet.first_chunk().unwrap()) == *packet)
                .then(|| (secret.into(), packet.clone())),
            2 => {
                let (peer, m) = packet.split_last_chunk().unwrap();
                let mut ciphertext = [0; $set::CIPHERTEXT_LEN];
                let done = $set::encapsulate(peer, m, &mut ciphertext, &mut secret);
                done.ok()
                    .map(|()| ([&ciphertext[..], &secret].concat(), Vec::new()))
            }
            _ => {
                let seed = key.first_chunk()?;
                $set::decapsulate(seed, &public(key), packet, &mut secret).unwrap();
                Some((secret.into(), Vec::new()))
            }
        }
    }};
}

fn compute(question: &Question) -> Answer {
    match question.0 >> 4 & 7 {
        2 => compute!(MlKem512, question),
        3 => compute!(MlKem768, question),
        _ => compute!(MlKem1024, question),
    }
}

#[derive(Default)]
struct StandIn {
    status: u32,
    command: u32,
    keys: [Vec<u8>; 16],
}

impl StandIn {
    fn slot(&mut self) -> &mut Vec<u8> {
        &mut self.keys[self.command as usize >> 8 & 15]
    }
}

impl Core for StandIn {
    fn read(&mut self, offset: usize, _: &Written) -> u32 {
        match offset {
            0x00 => u32::from_be_bytes(*b"PQKM"),
            0x04 => 1 << 16,
            0x08 => SLOTS as u32,
            0x14 => self.status | u32::from(self.status != RUNNING) << 1,
            0x18 => (0..16)
                .map(|i| u32::from(!self.keys[i].is_empty()) << i)
                .sum(),
            _ => 0,
        }
    }

    fn write(&mut self, offset: usize, value: u32) {
        match offset {
            0x0C => self.status = value & 1,
            0x10 => {
                self.command = value;
                let no_key = value & 3 == 3 && self.slot().is_empty();
                self.status = if no_key { 0x51 } else { RUNNING };
            }
            0x18 => (0..16)
                .filter(|i| value >> i & 1 != 0)
                .for_each(|i| self.keys[i].clear()),
            _ => {}
        }
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        let key = (self.command & 3 == 3).then(|| self.slot().clone());
        let question = (
            self.command & !0xF00,
            key.unwrap_or_default(),
            request.into(),
        );
        let answer = ANSWERS.with_borrow_mut(|answers| {
            if answers.len() > 1000 {
                answers.clear();
            }
            answers.entry(question).or_insert_with_key(compute).clone()
        });
        let Some((reply, key)) = answer else {
            self.status = 0x31;
            return vec![0; 4];
        };
        if !key.is_empty() {
            *self.slot() = key;
        }
        self.status = 0x21;
        reply
    }
}

fn exercise(kem: &mut MlKem<Port, Memory, Hasty>) -> Result<(), Error> {
    const SET: ParameterSet = ParameterSet::MlKem512;
    let mut public = [0; SET.encapsulation_key_len()];
    let mut ciphertext = [0; SET.ciphertext_len()];
    let key = kem.generate(SET, &[1; 64], &mut public)?;
    kem.submit(Request::Generate(SET, &[2; 64]))?;
    assert_eq!(kem.wait_until_clean(), Err(Error::Busy));
    kem.cancel()?;
    let sent = kem.encapsulate(SET, &public, &[3; 32], &mut ciphertext)?;
    let received = kem.decapsulate(&key, &ciphertext)?;
    kem.wait_until_clean()?;
    kem.zeroise()?;
    let lost = kem.decapsulate(&key, &ciphertext).err() == Some(Error::KeyLost);
    let right = lost && sent.as_bytes() == received.as_bytes();
    right.then_some(()).ok_or(Error::SelfTest)
}

pub(crate) fn run(choice: u8, lies: &[Lie]) {
    let board = Board::new(StandIn::default(), choice >= 128);
    // The self-test is long, so the lies may also begin after it.
    let (early, late) = lies.split_at(lies.len() * usize::from(choice & 1));
    board.lie(early);
    let Ok(core) = mlkem::Core::new(board.core()) else {
        return assert!(board.turn_honest());
    };
    let free = core.free_slots();
    let config = mlkem::dma_config();
    let Ok(mut kem) = MlKem::new(&core, board.dma(), board.memory(), config, Hasty) else {
        return assert!(board.turn_honest() && core.free_slots() == free);
    };
    board.lie(late);
    let first = exercise(&mut kem);
    if let Some(fault) = kem.fault() {
        let request = Request::Generate(ParameterSet::MlKem768, &[0; 64]);
        assert_eq!(kem.submit(request), Err(fault));
    }
    assert!(board.turn_honest() || first.is_ok());
    kem.recover().unwrap();
    assert_eq!(core.free_slots(), free);
    // A lie about the capacity may have left room for one key only.
    assert_eq!(exercise(&mut kem).is_ok(), free >= 2);
    drop(kem);
    assert!(board.is_wiped() && core.free_slots() == free);
}
