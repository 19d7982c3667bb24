//! The mesh in QEMU, which has no PL and so no rings. The noise is the host's, through semihosting.
//!
//! This is outside the library, and no program for a board names it.

use core::arch::asm;

use pl_drivers::gem::Mode;
use pl_drivers::registers::Mmio;
use trng_pool::{Claim, Noise, NoiseError, Pool, Source};
use zynq::mesh::Mesh;
use zynq::network::Network;
use zynq::provision::Provision;
use zynq::soc::{self, Every};
use zynq::{OrHalt, log};

/// A rotation every few seconds. Nobody would wait for the default half hour.
const POLICY: fa_kyber::Config = fa_kyber::Config::DEFAULT.with_fixed_volume(200 << 10);

const SYS_OPEN: usize = 0x01;
const SYS_READ: usize = 0x06;

unsafe extern "C" {
    static CODE_START: u8;
    static CODE_END: u8;
    static STACK_END: u8;
    static STACK_TOP: u8;
    static DATA_END: u8;
    static BSS_END: u8;
}

/// Runs the mesh, and reports its memory each second. `doze` sleeps for some milliseconds, so that
/// an idle guest leaves the host's processor alone.
pub fn run(gem: Mmio, doze: impl Fn()) -> ! {
    let provision = Provision::take();
    let mut pool = pool();
    let network = Network::start(gem, Mode::Qemu, provision.own);
    let mut mesh = Mesh::start(provision, network, POLICY);
    let mut meter = Every::millis(1000);
    loop {
        let now = soc::now();
        if meter.is_due(now) {
            report_memory();
        }
        if !mesh.poll(now, &mut pool) {
            doze();
        }
    }
}

fn report_memory() {
    let mut deepest = (&raw const STACK_END).addr();
    // SAFETY: the words from here up are the stack, and this call's own frame ends the search.
    while unsafe { (deepest as *const usize).read_volatile() } == soc::PAINT {
        deepest += size_of::<usize>();
    }
    let top = (&raw const STACK_TOP).addr();
    let code = (&raw const CODE_END).addr() - (&raw const CODE_START).addr();
    let flash = code + ((&raw const DATA_END).addr() - top);
    let fixed = (&raw const BSS_END).addr() - top + soc::uncached_used();
    log!(
        "memory: flash {flash} static_ram {fixed} stack {}",
        top - deepest
    );
}

/// # Safety
/// `block` must be what the operation expects.
pub unsafe fn semihost(mut operation: usize, block: &[usize]) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        asm!("hlt 0xf000", inout("x0") operation, in("x1") block.as_ptr());
        #[cfg(target_arch = "arm")]
        asm!("svc 0x123456", inout("r0") operation, in("r1") block.as_ptr(), out("lr") _);
    }
    operation
}

/// An open file of the host.
pub struct HostNoise(usize);

impl Noise for HostNoise {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let block = [self.0, samples.as_mut_ptr() as usize, samples.len()];
        // SAFETY: a handle, and a writable buffer with its length.
        match unsafe { semihost(SYS_READ, &block) } {
            0 => Ok(samples.len()),
            _ => Err(NoiseError::Permanent),
        }
    }
}

/// A seeded pool.
pub fn pool() -> Pool<Source<HostNoise>> {
    const READ_BINARY: usize = 1;
    let name = c"/dev/urandom";
    // SAFETY: a name, a mode and the name's length.
    let file = unsafe {
        semihost(
            SYS_OPEN,
            &[name.as_ptr() as usize, READ_BINARY, name.count_bytes()],
        )
    };
    Pool::start(Source::new(HostNoise(file), Claim::packed_bits(500))).or_halt("noise source")
}
