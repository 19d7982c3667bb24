//! The ring oscillators: whole words or nothing, and never a faster sampling than was asked for.

use pl_drivers::Error;
use pl_drivers::trng::{self, Trng};

use super::board::{Board, Core, Hasty, Lie, Port, Written};

struct StandIn {
    samples_read: usize,
}

impl Core for StandIn {
    fn read(&mut self, offset: usize, written: &Written) -> u32 {
        let (page, source) = (offset >> 8, written.at(offset & !0xFF | 0x0C) >> 2);
        match (offset, offset & 0xFF) {
            (0, _) => u32::from_be_bytes(*b"PQRN"),
            (4, _) => 1 << 16,
            (_, 0) => {
                let mark = [0, 5, 7, 9, 11, 32][page];
                mark << 24 | u32::from(source != 0) << 12 | 1 << 11 | (source & 2) << 8 | 3
            }
            (_, 4) => {
                self.samples_read += 1;
                [0xE459_D4FA, 0xFE04_1851][self.samples_read % 2]
            }
            (_, 0x1C) => (1 << 31) | (500 * page as u32),
            _ => written.at(offset),
        }
    }
}

fn exercise(regs: Port) -> Result<(), Error> {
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

pub(crate) fn run(_: u8, lies: &[Lie]) {
    let board = Board::new(StandIn { samples_read: 0 }, false);
    board.lie(lies);
    let outcome = exercise(board.core());
    assert!(board.turn_honest() || outcome.is_ok());
}
