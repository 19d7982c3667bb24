//! What depends on the board and its bitstream.

use pl_drivers::trng;
use trng_pool::Claim;
use zynq::hardware::{Hardware, Settings};

const SETTINGS: Settings = Settings {
    // GEM 0, which most boards wire up. GEM 1 is at 0xe000_c000.
    gem: 0xe000_b000,
    // NOT MEASURED. Replace these two with what docs/guides/fpga-bring-up.md finds for your bitstream.
    sampling: trng::Config::new(6000),
    rings: Claim::packed_bits(250),
};

/// Starts the board, or halts. Call it once.
pub fn start() -> Hardware {
    // SAFETY: the address is a GEM's, and the programs name it nowhere else.
    unsafe { Hardware::start(SETTINGS) }
}
