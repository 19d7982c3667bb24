//! For a board: noise from the PL's rings, and AES-GCM on the A53. Linked, never run on one.

#![no_std]
#![no_main]

mod hardware;

use zynqmp::mesh::Mesh;
use zynqmp::provision::Provision;
use zynqmp::soc;

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    let provision = Provision::take();
    let (network, mut pool) = hardware::start(provision.own);
    let mut mesh = Mesh::start(provision, network, fa_kyber::Config::DEFAULT);
    loop {
        mesh.poll(soc::now(), &mut pool);
    }
}
