//! What the core makes of commands and packets that the driver would never send.

use pl_drivers::Registers;
use pl_drivers::axi_dma::AxiDma;
use pl_drivers::mlkem::dma_config;
use pl_sim::{Memory, Mode, Port};
use pl_sim_mlkem::{Case, Rig};

use crate::{SMALL, set_coefficient};

// The register map, as the manual gives it.
const CONTROL: usize = 0x0C;
const COMMAND: usize = 0x10;
const STATUS: usize = 0x14;
const KEYS: usize = 0x18;
const KEY_GEN: u32 = 0x20;
const LOAD: u32 = 0x21;
const ENCAPS: u32 = 0x22;
const DECAPS: u32 = 0x23;
const EXPORT: u32 = 1 << 12;
const NO_COMMAND: u32 = 0;
const DONE: u32 = 2;
const BAD_KEY: u32 = 3;
const BAD_COMMAND: u32 = 4;
const NO_KEY: u32 = 5;
const BAD_PACKET: u32 = 6;

struct Bare {
    rig: Rig,
    regs: Port,
    dma: AxiDma<Port, Memory>,
}

impl Bare {
    fn new() -> Self {
        let rig = Rig::new(Mode::Simple);
        let memory = rig.bench.memory(dma_config().memory_len());
        let dma = AxiDma::new(
            rig.bench.dma_registers(),
            memory,
            dma_config(),
            &mut rig.wait(),
        );
        let regs = rig.bench.core_registers();
        regs.write(CONTROL, 1);
        Self {
            rig,
            regs,
            dma: dma.unwrap(),
        }
    }

    /// Returns the outcome and the reply.
    fn run(&mut self, command: u32, packet: &[u8]) -> (u32, Option<Vec<u8>>) {
        self.dma.reset(&mut self.rig.wait()).unwrap();
        self.regs.write(COMMAND, command);
        self.dma
            .send(packet.len(), |to| to.copy_from_slice(packet))
            .unwrap();
        self.rig.bench.run(3_000);
        (
            self.regs.read(STATUS) >> 4,
            self.dma.receive(<[u8]>::to_vec).unwrap(),
        )
    }
}

#[test]
fn malformed_commands_do_nothing() {
    let (mut bare, case) = (Bare::new(), Case::new(SMALL, 0));
    assert_eq!(bare.run(LOAD, &case.dk).0, DONE);
    let ranks = [0x00, 0x10, 0x50, 0x70];
    let exports = [LOAD, ENCAPS, DECAPS].map(|command| command | EXPORT);
    let others = [
        KEY_GEN | 9 << 8,
        KEY_GEN | 15 << 8,
        KEY_GEN | 4,
        KEY_GEN | 1 << 31,
    ];
    for command in [&ranks[..], &exports, &others].concat() {
        assert_eq!(
            bare.run(command, &case.seed),
            (BAD_COMMAND, None),
            "{command:#x}"
        );
    }
    // An empty slot, and a key of another set.
    for command in [DECAPS | 1 << 8, DECAPS + 0x10] {
        assert_eq!(bare.run(command, &case.c), (NO_KEY, None));
    }
    bare.regs.write(CONTROL, 0);
    assert_eq!(bare.run(KEY_GEN, &case.seed), (NO_COMMAND, None));
    bare.regs.write(CONTROL, 1);
    assert_eq!(
        bare.run(DECAPS, &case.c),
        (DONE, Some(case.secret.to_vec()))
    );
}

/// A short packet must never be completed by what an earlier key left in the slot.
#[test]
fn a_packet_of_the_wrong_length_ends_the_command_and_leaves_no_key() {
    let (mut bare, case) = (Bare::new(), Case::new(SMALL, 0));
    let long = [&case.dk[..], &[0; 8]].concat();
    for (command, len) in [(LOAD, case.dk.len()), (KEY_GEN | EXPORT, 64)] {
        for len in [8, len - 8, len - 1, len + 1, len + 8] {
            assert_eq!(bare.run(LOAD, &case.dk).0, DONE);
            assert_eq!(bare.regs.read(KEYS), 1);
            assert_eq!(bare.run(command, &long[..len]), (BAD_PACKET, None), "{len}");
            assert_eq!(bare.regs.read(KEYS), 0);
        }
    }
}

#[test]
fn a_key_that_fails_its_check_draws_only_zeros() {
    let (mut bare, mut case) = (Bare::new(), Case::new(SMALL, 0));
    set_coefficient(&mut case.ek, 511, 0xFFF);
    let packet = [&case.ek[..], &case.m].concat();
    assert_eq!(bare.run(ENCAPS, &packet), (BAD_KEY, Some(vec![0; 800])));
    case.dk[800] ^= 1;
    assert_eq!(bare.run(LOAD, &case.dk), (BAD_KEY, Some(vec![0; 32])));
    assert_eq!(bare.regs.read(KEYS), 0);
}

#[test]
fn a_command_cannot_redirect_one_that_is_running() {
    let (mut bare, case) = (Bare::new(), Case::new(SMALL, 0));
    bare.regs.write(COMMAND, KEY_GEN);
    assert_eq!(
        bare.run(KEY_GEN | EXPORT, &case.seed),
        (DONE, Some(case.ek))
    );
}

#[test]
fn no_register_depends_on_the_key_or_on_the_rejection() {
    let case = Case::new(SMALL, 0);
    let mut other = case.dk.clone();
    other[..768].fill(0);
    let [first, second] = [&case.dk, &other].map(|dk| {
        let mut bare = Bare::new();
        assert_eq!(bare.run(LOAD, dk).0, DONE);
        let accepted = bare.run(DECAPS, &case.c).1.unwrap() == case.secret;
        let registers: Vec<_> = (0..0x1000)
            .step_by(4)
            .map(|at| bare.regs.read(at))
            .collect();
        (accepted, registers)
    });
    assert!(first.0 && !second.0);
    assert_eq!(first.1, second.1);
}
