//! For a board: noise from the PL's rings, and all else on the A9. It has never run on one.

#![no_std]
#![no_main]

mod hardware;

use zynq::mesh::Mesh;
use zynq::soc;

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    let mut board = hardware::start();
    let mut mesh = Mesh::start(board.provision, board.network, fa_kyber::Config::DEFAULT);
    loop {
        mesh.poll(soc::now(), &mut board.entropy);
    }
}
