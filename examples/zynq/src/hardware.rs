//! The start of a program on a real board.

use pl_drivers::gem::Mode;
use pl_drivers::registers::Mmio;
use pl_drivers::trng;
use trng_pool::Claim;

use crate::network::Network;
use crate::provision::Provision;
use crate::soc::{self, Block, Delay};
use crate::{OrHalt, claim};

/// What depends on the board and its bitstream.
pub struct Settings {
    /// The address of the GEM that is wired up.
    pub gem: usize,
    /// How the rings are sampled.
    pub sampling: trng::Config,
    /// The entropy that was measured under `sampling`.
    pub rings: Claim,
}

/// A board that is ready for its application.
pub struct Hardware {
    /// Its number and keys.
    pub provision: Provision,
    /// Its Ethernet port.
    pub network: Network,
    /// A pool, seeded from the PL's rings.
    pub entropy: pl_node::Entropy<&'static Mmio>,
}

impl Hardware {
    /// Starts it all, or halts. Call it once.
    ///
    /// # Safety
    /// `settings.gem` is the address of a GEM that nothing else drives.
    pub unsafe fn start(settings: Settings) -> Self {
        let provision = Provision::take();
        // SAFETY: `claim!` lets this run only once, and the caller vouches for the GEM.
        let (trng, gem) = unsafe { (soc::pl(Block::Trng), soc::registers(settings.gem)) };
        let trng = &*claim!(Mmio = trng);
        let entropy = pl_node::entropy(trng, settings.sampling, settings.rings, &mut Delay);
        Self {
            entropy: entropy.or_halt("noise source"),
            network: Network::start(gem, Mode::Silicon, provision.own),
            provision,
        }
    }
}
