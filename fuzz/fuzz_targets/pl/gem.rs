//! The GEM, whose descriptors hold anything at all: the driver lends only a buffer that its
//! descriptor has given back, and points the device only at that descriptor's own buffer.
//!
//! Here each six bytes are a step: an action, a descriptor, and a value.

use std::cell::Cell;

use pl_drivers::gem::{Config, Gem, MAX_FRAME, Mode};
use pl_drivers::memory::{Aligned, Coherent, StaticMemory};
use pl_drivers::{DmaMemory, Error};

use super::board::{Board, Core, Hasty, Lie, Written};

const RECEIVE: usize = 3;
const FRAMES: usize = 5;
const BUFFER: usize = 1536;
const CONFIG: Config = Config::new([2; 6]).with_rings(RECEIVE as u8, (FRAMES - RECEIVE) as u8);

thread_local! {
    static RINGS: Cell<Aligned<64>> = const { Cell::new(Aligned([0; 64])) };
}

struct StandIn;

impl Core for StandIn {
    fn read(&mut self, offset: usize, written: &Written) -> u32 {
        match offset {
            0x08 => 4,
            0x14 | 0x20 => 0,
            0x34 => 0x7fff,
            0xfc => 0x5007_0106,
            _ => written.at(offset),
        }
    }
}

pub(crate) fn run(choice: u8, steps: &[Lie]) {
    let board = Board::new(StandIn, false);
    // SAFETY: the last run's driver is gone, and this target is the device.
    let rings = unsafe { StaticMemory::new(&mut (*RINGS.with(Cell::as_ptr)).0, 1 << 20, Coherent) };
    let (descriptors, buffers) = (rings.bytes().cast::<[u32; 2]>(), board.memory());
    // SAFETY: there is a descriptor for each frame, and the driver makes no reference to any.
    let descriptor = |slot: usize| unsafe { descriptors.add(slot).read() };
    let start = buffers.bytes().addr().get();
    let slot_of = |frame: &[u8]| {
        let offset = frame.as_ptr().addr() - start;
        assert!(offset.is_multiple_of(BUFFER) && (14..=BUFFER).contains(&frame.len()));
        offset / BUFFER
    };
    let mode = [Mode::Silicon, Mode::Qemu][usize::from(choice & 1)];
    let mut gem = Gem::new(board.core(), rings, buffers, CONFIG.with_mode(mode)).unwrap();

    for &[action, index, ref value @ ..] in steps {
        let (slot, word) = (usize::from(index) % FRAMES, u32::from_le_bytes(*value));
        let mut words = descriptor(slot);
        match action % 10 {
            0 => words[usize::from(index >> 7)] = word,
            1 if slot < RECEIVE => words = [words[0] | 1, word | 3 << 14],
            1 => words[1] |= 1 << 31,
            2 => board.lie(&[[index / 4, index, value[0], value[1], value[2], value[3]]]),
            3 => {
                let lent = gem.receive(|frame| {
                    let (slot, [address, status]) = (slot_of(frame), descriptor(slot_of(frame)));
                    assert!(slot < RECEIVE && address & 1 != 0);
                    assert_eq!(status & 0xdfff, 3 << 14 | frame.len() as u32);
                    slot
                });
                assert!(lent.is_none_or(|slot| descriptor(slot)[0] as usize & !2 == slot * BUFFER));
            }
            4 => {
                let (len, free) = (word as usize % 2048, gem.can_send());
                let sent = gem.send(len, |frame| {
                    let slot = slot_of(frame);
                    assert!((RECEIVE..FRAMES).contains(&slot) && descriptor(slot)[1] >> 31 != 0);
                    slot
                });
                match sent {
                    Ok(slot) => {
                        let [address, control] = descriptor(slot).map(|word| word as usize);
                        assert_eq!(
                            [address, control & !(1 << 30)],
                            [slot * BUFFER, len | 1 << 15]
                        );
                    }
                    Err(Error::Length) => assert!(!(14..=MAX_FRAME).contains(&len)),
                    Err(error) => assert!(error == Error::Busy && !free),
                }
            }
            5 => assert!(gem.statistics().crc_errors < 1 << 10),
            6 => _ = gem.check(),
            7 => _ = gem.recover(),
            8 => assert!(gem.find_phy(&mut Hasty).unwrap_or(0) < 32),
            _ => {
                let speed = gem.link_speed(index, &mut Hasty);
                speed.into_iter().flatten().for_each(|it| gem.set_speed(it));
            }
        }
        if action % 10 < 2 {
            // SAFETY: as for reading it.
            unsafe { descriptors.add(slot).write(words) };
        }
    }
    board.turn_honest();
    gem.recover().unwrap();
    assert!(gem.peek().is_none() && gem.send(60, |_| ()).is_ok());
}
