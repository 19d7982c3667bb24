//! Packets that our driver never sends, straight through the DMA engine.

use std::time::Duration;

use pl_drivers::Registers;
use pl_drivers::axi_dma::{AxiDma, Config};
use pl_drivers::wait::poll_until;
use pl_sim::Mode;

use crate::{KEY, NONCE, TEXT, reference};

#[test]
fn a_misframed_packet_draws_one_refusal_and_spares_the_next() {
    let bench = pl_sim_gcm::bench(Mode::ScatterGather);
    bench.set_stalls(30, 1);
    let (regs, config) = (bench.core_registers(), Config::new(2, 256));
    let memory = bench.memory(config.memory_len());
    let mut dma = AxiDma::new(bench.dma_registers(), memory, config, &mut bench.delay()).unwrap();
    bench.run(3_000);
    (0..8).for_each(|_| regs.write(0x10, u32::from_ne_bytes([KEY[0]; 4])));
    regs.write(0x14, 3);
    regs.write(0x08, 0);
    bench.run(100);

    let mut ask = |request: &[u8]| {
        dma.send(request.len(), |packet| packet.copy_from_slice(request))
            .unwrap();
        let limit = Duration::from_millis(1);
        poll_until(&mut bench.delay(), limit, || dma.receive(<[u8]>::to_vec)).unwrap()
    };
    let verdict = |response: Vec<u8>| response[response.len() - 4];

    // The padding of a request is ignored; that of a response is zero.
    let (ciphertext, tag) = reference(&KEY, &NONCE, b"aad", &TEXT[..21]);
    let header = [3, 1, 0xCD, 0xAB, 3, 0, 0, 0, 21, 0, 0, 0];
    let good = [&header[..], &NONCE, b"aad?", &ciphertext, b"???", &tag].concat();
    let answer = [&TEXT[..21], &[0, 0, 0, 1, 0, 0xCD, 0xAB]].concat();

    for len in (4..good.len() + 24)
        .step_by(4)
        .filter(|&len| len != good.len())
    {
        let mut bad = good.clone();
        bad.resize(len, 0);
        assert_eq!(verdict(ask(&bad)), 4, "{len} bytes");
        assert_eq!(ask(&good), answer);
    }
    for (at, byte, expected) in [
        (0, 2, 3),
        (0, 3 + 32, 4),
        (1, 3, 4),
        (7, 0xFF, 4),
        (11, 0xFF, 4),
    ] {
        let mut bad = good.clone();
        bad[at] = byte;
        assert_eq!(verdict(ask(&bad)), expected);
        assert_eq!(ask(&good), answer);
    }

    // Neither the verdict nor the place of a difference shows in the time taken.
    bench.set_stalls(0, 0);
    let mut cycles = |flip: Option<usize>| {
        let mut request = good.clone();
        flip.inspect(|&at| request[at] ^= 1);
        dma.send(request.len(), |packet| packet.copy_from_slice(&request))
            .unwrap();
        let (start, mut irq) = (bench.cycles(), bench.interrupt());
        bench.set_access_cycles(0);
        while dma.receive(|_| ()).unwrap().is_none() {
            pl_drivers::wait::Interrupt::wait(&mut irq, Duration::from_micros(10));
        }
        bench.set_access_cycles(16);
        bench.cycles() - start
    };
    let genuine = cycles(None);
    assert_eq!([30, 52, 67].map(|at| cycles(Some(at))), [genuine; 3]);
}
