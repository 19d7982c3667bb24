//! `pl-drivers` on devices whose registers and DMA writes go wrong in arbitrary ways.
//!
//! The devices are honest stand-ins, so that the drivers get past their self-tests. The input is a
//! list of lies, six bytes each: how many words to leave alone, what to do, and a value.
#![no_main]

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::time::Duration;

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use libfuzzer_sys::fuzz_target;
use pl_drivers::gcm::{Gcm, dma_config};
use pl_drivers::memory::Aligned;
use pl_drivers::trng::{self, Trng};
use pl_drivers::{DmaMemory, Error, Registers, Wait};

const MEMORY_LEN: usize = dma_config(3, 20, 64).memory_len();

#[derive(Default)]
struct Liar {
    lies: VecDeque<[u8; 6]>,
    stuck: Option<u32>,
    has_lied: bool,
}

impl Liar {
    fn tell(&mut self, truth: u32) -> u32 {
        let lie = match self.lies.front_mut() {
            Some([0, ..]) => self.lies.pop_front(),
            Some([patience, ..]) => {
                *patience -= 1;
                None
            }
            None => None,
        };
        let Some([_, kind, value @ ..]) = lie else {
            return self.stuck.unwrap_or(truth);
        };
        let value = u32::from_le_bytes(value);
        self.has_lied |= kind % 4 != 0;
        self.stuck = (kind % 4 == 3).then_some(value);
        [truth, truth ^ 1 << (value % 32), value, value][usize::from(kind % 4)]
    }
}

/// The AES-GCM core behind a simple-mode DMA engine, and the TRNG.
#[derive(Default)]
struct Devices {
    liar: Liar,
    ram: Vec<u8>,
    /// Written values, by block and offset.
    written: std::collections::HashMap<(Block, usize), u32>,
    done: [bool; 2],
    receiving: bool,
    responses: VecDeque<Vec<u8>>,
    key_bytes: Vec<u8>,
    keys: [Option<Aes256Gcm>; 32],
    samples_read: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Block {
    Gcm,
    Dma,
    Trng,
}

impl Devices {
    fn last(&self, block: Block, offset: usize) -> u32 {
        self.written.get(&(block, offset)).copied().unwrap_or(0)
    }

    fn read(&mut self, block: Block, offset: usize) -> u32 {
        let (page, source) = (offset >> 8, self.last(block, offset & !0xFF | 0x0C) >> 2);
        match (block, offset) {
            (Block::Gcm, 0) => u32::from_be_bytes(*b"PQGC"),
            (Block::Trng, 0) => u32::from_be_bytes(*b"PQRN"),
            (Block::Gcm | Block::Trng, 4) => 1 << 16,
            (Block::Gcm, 0x1C) => (0..32)
                .map(|i| u32::from(self.keys[i].is_some()) << i)
                .sum(),
            (Block::Dma, 0x04 | 0x34) => {
                !self.last(block, offset - 4) & 1 | u32::from(self.done[offset / 0x30]) << 12
            }
            (Block::Trng, _) if offset & 0xFF == 0 => {
                let mark = [0, 5, 7, 9, 11, 32][page];
                mark << 24 | u32::from(source != 0) << 12 | 1 << 11 | (source & 2) << 8 | 3
            }
            (Block::Trng, _) if offset & 0xFF == 4 => {
                self.samples_read += 1;
                [0xE459_D4FA, 0xFE04_1851][self.samples_read as usize % 2]
            }
            (Block::Trng, _) if offset & 0xFF == 0x1C => (1 << 31) | (500 * page as u32),
            _ => self.last(block, offset),
        }
    }

    fn write(&mut self, block: Block, offset: usize, value: u32) {
        self.written.insert((block, offset), value);
        match (block, offset) {
            (Block::Gcm, 0x10) => self.key_bytes.extend(value.to_be_bytes()),
            (Block::Gcm, 0x14) => {
                let bytes = std::mem::take(&mut self.key_bytes);
                self.keys[value as usize] = Aes256Gcm::new_from_slice(&bytes).ok();
            }
            (Block::Gcm, 0x18) => {
                (0..32)
                    .filter(|i| value >> i & 1 != 0)
                    .for_each(|i| self.keys[i] = None);
            }
            (Block::Dma, 0x00) if value & 4 != 0 => {
                self.written.retain(|key, _| key.0 != Block::Dma);
                (self.done, self.receiving, self.responses) = Default::default();
            }
            (Block::Dma, 0x04 | 0x34) => self.done[offset / 0x30] = false,
            (Block::Dma, 0x28) => {
                let request = &self.ram[self.last(block, 0x18) as usize..][..value as usize];
                self.responses.push_back(self.answer(request));
                self.done[0] = true;
            }
            (Block::Dma, 0x58) => self.receiving = true,
            _ => {}
        }
        if self.receiving
            && let Some(response) = self.responses.pop_front()
        {
            let at = self.last(Block::Dma, 0x48) as usize;
            self.ram[at..][..response.len()].copy_from_slice(&response);
            self.written
                .insert((Block::Dma, 0x58), response.len() as u32);
            (self.receiving, self.done[1]) = (false, true);
        }
    }

    fn answer(&self, request: &[u8]) -> Vec<u8> {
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

#[derive(Clone)]
struct Port(Rc<RefCell<Devices>>, Block);

impl Registers for Port {
    fn read(&self, offset: usize) -> u32 {
        let mut devices = self.0.borrow_mut();
        let truth = devices.read(self.1, offset);
        devices.liar.tell(truth)
    }

    fn write(&self, offset: usize, value: u32) {
        assert!(offset < 0x1000 && offset.is_multiple_of(4));
        self.0.borrow_mut().write(self.1, offset, value);
    }
}

struct Memory(Rc<RefCell<Devices>>, NonNull<[u8]>);

// SAFETY: the bytes are this thread's one buffer, which each run hands to one driver.
unsafe impl DmaMemory for Memory {
    fn bytes(&self) -> NonNull<[u8]> {
        self.1
    }

    fn bus_address(&self) -> u64 {
        0
    }

    fn sync_for_device(&mut self, range: Range<usize>) -> Result<(), Error> {
        // SAFETY: the driver holds no borrow of the bytes during upkeep.
        let bytes = unsafe { self.1.as_ref() };
        self.0.borrow_mut().ram[range.clone()].copy_from_slice(&bytes[range]);
        Ok(())
    }

    fn sync_for_cpu(&mut self, range: Range<usize>) -> Result<(), Error> {
        let devices = &mut *self.0.borrow_mut();
        // SAFETY: as above.
        let words = unsafe { self.1.as_mut() }[range.clone()].as_chunks_mut().0;
        for (word, truth) in words.iter_mut().zip(devices.ram[range].as_chunks().0) {
            *word = devices.liar.tell(u32::from_le_bytes(*truth)).to_le_bytes();
        }
        Ok(())
    }
}

/// Long pauses, so that a timeout takes few polls.
struct Hasty;

impl Wait for Hasty {
    fn pause(&mut self) -> Duration {
        Duration::from_micros(300)
    }
}

fn exercise_gcm(gcm: &mut Gcm<Port, Memory, Hasty>, len: usize) -> Result<(), Error> {
    let (key, nonce) = (gcm.load_key(&[1; 32])?, [2; 12]);
    let plaintext = vec![3; len];
    let queued = gcm.submit_seal(&key, &nonce, b"aad", &plaintext)?;
    let unwanted = gcm.submit_seal(&key, &nonce, b"", b"")?;
    let mut text = plaintext.clone();
    let tag = gcm.seal(&key, &nonce, b"aad", &mut text)?;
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

fn exercise_trng(regs: Port) -> Result<(), Error> {
    let trng = Trng::new(regs, trng::Config::new(u16::MAX), &mut Hasty)?;
    trng.pooled().read(&mut [0; 9])?;
    for mut ring in trng.into_rings() {
        let mut bits = [0; 11];
        let len = ring.read(&mut bits);
        assert!(len.unwrap_or(0).is_multiple_of(4));
        assert!(bits[len.unwrap_or(0)..].iter().all(|&byte| byte == 0));
        ring.slow_down();
        ring.restart();
        assert!(ring.interval() >= u32::from(u16::MAX));
        ring.frequency(u32::MAX);
        len?;
    }
    Ok(())
}

thread_local! {
    // Not on the heap, because a driver leaks its memory when the engine cannot be seen to stop.
    static BUFFER: Cell<Aligned<MEMORY_LEN>> = const { Cell::new(Aligned([0; MEMORY_LEN])) };
}

fuzz_target!(|input: &[u8]| {
    let Some((&choice, lies)) = input.split_first() else {
        return;
    };
    let devices = Rc::new(RefCell::new(Devices::default()));
    devices.borrow_mut().ram = vec![0; MEMORY_LEN];
    devices.borrow_mut().liar.lies = lies.as_chunks().0.iter().copied().collect();
    let port = |block| Port(devices.clone(), block);

    let outcome = if choice >= 128 {
        exercise_trng(port(Block::Trng))
    } else {
        let start = NonNull::new(BUFFER.with(Cell::as_ptr).cast()).unwrap();
        let memory = Memory(
            devices.clone(),
            NonNull::slice_from_raw_parts(start, MEMORY_LEN),
        );
        let config = dma_config(3, 20, 64);
        Gcm::new(port(Block::Gcm), port(Block::Dma), memory, config, Hasty).map(|mut gcm| {
            let first = exercise_gcm(&mut gcm, usize::from(choice % 65));
            if let Some(fault) = gcm.fault() {
                assert_eq!(gcm.load_key(&[0; 32]).err(), Some(fault));
            }
            // Once the device is honest again, so is the driver.
            let has_lied = std::mem::take(&mut devices.borrow_mut().liar).has_lied;
            assert!(has_lied || first.is_ok());
            gcm.recover().unwrap();
            exercise_gcm(&mut gcm, 33).unwrap();
        })
    };
    assert!(devices.borrow().liar.has_lied || outcome.is_ok());
});
