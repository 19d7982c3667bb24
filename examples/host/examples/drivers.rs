//! `pl-drivers` on its own: a driver for a core of your own, which notices a missing or hung one.
//!
//! A host has no PL, so a few lines stand in for the core. On a board, pass an `Mmio` instead. For
//! our own cores and drivers against their RTL, see `cargo xtask run pl`.

use std::cell::Cell;
use std::time::Duration;

use pl_drivers::registers::identify;
use pl_drivers::wait::poll_until;
use pl_drivers::{Error, Registers, Wait};

const ID: u32 = u32::from_be_bytes(*b"POPC");
const INPUT: usize = 0x08;
const RESULT: usize = 0x0c;
const DONE: u32 = 1 << 31;

/// The driver, for a core that counts the ones in a word.
fn count_ones(core: &impl Registers, word: u32, wait: &mut impl Wait) -> Result<u32, Error> {
    identify(core, ID, 1)?;
    core.write(INPUT, word);
    poll_until(wait, Duration::from_millis(5), || {
        let result = core.read(RESULT);
        Ok((result & DONE != 0).then_some(result & !DONE))
    })
}

#[derive(Clone, Copy, Debug)]
enum State {
    Working,
    Hung,
    Unprogrammed,
}

struct StandIn(State, Cell<u32>);

impl Registers for StandIn {
    fn read(&self, offset: usize) -> u32 {
        match (self.0, offset) {
            (State::Unprogrammed, _) => !0,
            (_, 0) => ID,
            (_, 4) => 1 << 16,
            (State::Working, RESULT) => DONE | self.1.get().count_ones(),
            _ => 0,
        }
    }

    fn write(&self, _: usize, value: u32) {
        self.1.set(value);
    }
}

/// Firmware passes its HAL's delay.
struct Sleep;

impl Wait for Sleep {
    fn pause(&mut self) -> Duration {
        let span = Duration::from_millis(1);
        std::thread::sleep(span);
        span
    }
}

fn main() {
    for state in [State::Working, State::Hung, State::Unprogrammed] {
        match count_ones(&StandIn(state, Cell::new(0)), 0xf00d, &mut Sleep) {
            Ok(ones) => println!("{state:?}: {ones} ones"),
            Err(why) => println!("{state:?}: {why}"),
        }
    }
}
