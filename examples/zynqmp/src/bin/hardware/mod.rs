//! What depends on the board and its bitstream. The PL's addresses are those of
//! `pl-drivers/vivado/block_design.tcl`.

use pl_drivers::gem::Mode;
use pl_drivers::registers::Mmio;
use pl_drivers::trng;
use trng_pool::Claim;
use zynqmp::network::Network;
use zynqmp::provision::Board;
use zynqmp::{OrHalt, claim, soc};

/// GEM 3, which most boards wire up. The others lie 64 KiB apart below it.
const GEM: usize = 0xff0e_0000;
const TRNG: usize = 0xa402_0000;

/// **Not measured.** Replace these two with what `docs/guides/fpga-bring-up.md` finds for your bitstream.
const SAMPLING: trng::Config = trng::Config::new(6000);
const RINGS: Claim = Claim::packed_bits(250);

/// Starts the Ethernet port and seeds a pool from the PL's rings, or halts. Call it once.
pub fn start(own: Board) -> (Network, pl_node::Entropy<&'static Mmio>) {
    // SAFETY: both are mapped as device memory, and `claim!` lets this run only once.
    let (gem, trng) = unsafe { (soc::registers(GEM), soc::registers(TRNG)) };
    let trng = &*claim!(Mmio = trng);
    let entropy = pl_node::entropy(trng, SAMPLING, RINGS, &mut soc::Delay).or_halt("noise source");
    (Network::start(gem, Mode::Silicon, own), entropy)
}
