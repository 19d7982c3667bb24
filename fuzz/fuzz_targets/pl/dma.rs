//! An honest AXI DMA engine, in either mode. An address outside its memory is a panic.

use std::collections::VecDeque;

use super::board::{Core, MEMORY_LEN, Written};

const COMPLETE: u32 = 1 << 31;
const WHOLE_PACKET: u32 = 3 << 26;

pub(crate) struct Engine {
    pub(crate) ram: Vec<u8>,
    scatter_gather: bool,
    written: Written,
    done: [bool; 2],
    /// The descriptors that wait for a packet or, in simple mode, the one buffer.
    receiving: VecDeque<usize>,
    responses: VecDeque<Vec<u8>>,
}

impl Engine {
    pub(crate) fn new(scatter_gather: bool) -> Self {
        Self {
            ram: vec![0; MEMORY_LEN],
            scatter_gather,
            written: Written::new(),
            done: [false; 2],
            receiving: VecDeque::new(),
            responses: VecDeque::new(),
        }
    }

    pub(crate) fn read(&self, offset: usize) -> u32 {
        match offset {
            0x04 | 0x34 => {
                let halted = !self.written.at(offset - 4) & 1;
                let done = u32::from(self.done[offset / 0x30]);
                halted | u32::from(self.scatter_gather) << 3 | done << 12
            }
            _ => self.written.at(offset),
        }
    }

    pub(crate) fn write(&mut self, offset: usize, value: u32, core: &mut dyn Core) {
        self.written.set(offset, value);
        let value = value as usize;
        match (offset, self.scatter_gather) {
            (0x00, _) if value & 4 != 0 => {
                self.written = Written::new();
                (self.done, self.receiving, self.responses) = Default::default();
            }
            (0x04 | 0x34, _) => self.done[offset / 0x30] = false,
            (0x28, false) => self.send(self.written.at(0x18) as usize, value, core),
            (0x10, true) => {
                let len = self.word(value + 0x18) & !WHOLE_PACKET;
                self.send(self.word(value + 0x08) as usize, len as usize, core);
                self.complete(value, len);
            }
            (0x58, false) => self.receiving = [self.written.at(0x48) as usize].into(),
            (0x40, true) => self.receiving.push_back(value),
            _ => {}
        }
        while !self.responses.is_empty()
            && let Some(mut at) = self.receiving.pop_front()
        {
            let response = self.responses.pop_front().unwrap();
            if self.scatter_gather {
                self.complete(at, WHOLE_PACKET | response.len() as u32);
                at = self.word(at + 0x08) as usize;
            }
            self.ram[at..][..response.len()].copy_from_slice(&response);
            self.written.set(0x58, response.len() as u32);
            self.done[1] = true;
        }
    }

    fn send(&mut self, at: usize, len: usize, core: &mut dyn Core) {
        let response = core.answer(&self.ram[at..][..len]);
        self.responses.push_back(response);
        self.done[0] = true;
    }

    fn word(&self, at: usize) -> u32 {
        u32::from_le_bytes(*self.ram[at..].first_chunk().unwrap())
    }

    fn complete(&mut self, descriptor: usize, status: u32) {
        *self.ram[descriptor + 0x1C..].first_chunk_mut().unwrap() =
            (COMPLETE | status).to_le_bytes();
    }
}
