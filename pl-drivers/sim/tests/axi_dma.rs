//! The AXI DMA driver against the register model, with the streams looped back.

use std::collections::VecDeque;
use std::time::Duration;

use pl_drivers::Error;
use pl_drivers::axi_dma::{AxiDma, Config};
use pl_drivers::wait::{WithInterrupt, sleep_until};
use pl_sim::{Access, Bench, Core, Inputs, Loopback, Memory, Mode, Outputs, Port};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

type Dma = AxiDma<Port, Memory>;

const MODES: [Mode; 2] = [Mode::Simple, Mode::ScatterGather];
const TIMEOUT: Duration = Duration::from_micros(200);
const CONFIG: Config = Config::new(3, 200);

fn open(bench: &Bench, config: Config) -> Result<Dma, Error> {
    let memory = bench.memory(config.memory_len().min(1 << 16));
    AxiDma::new(bench.dma_registers(), memory, config, &mut bench.delay())
}

fn start(mode: Mode) -> (Bench, Dma) {
    let bench = Bench::new(Loopback::default(), mode);
    let dma = open(&bench, CONFIG).unwrap();
    (bench, dma)
}

fn next(bench: &Bench, dma: &mut Dma) -> Result<Vec<u8>, Error> {
    let mut wait = WithInterrupt::new(bench.delay(), bench.interrupt());
    sleep_until(&mut wait, TIMEOUT, || dma.receive(<[u8]>::to_vec))
}

fn echo(bench: &Bench, dma: &mut Dma) -> Result<(), Error> {
    dma.send(200, |packet| packet.fill(0x77))?;
    assert_eq!(next(bench, dma)?, [0x77; 200]);
    Ok(())
}

fn recover(bench: &Bench, dma: &mut Dma) {
    dma.reset(&mut bench.delay()).unwrap();
    bench.reset_core();
    dma.reset(&mut bench.delay()).unwrap();
    echo(bench, dma).unwrap();
}

#[test]
fn packets_come_back_in_order_under_stalls() {
    for (mode, slots) in MODES
        .into_iter()
        .flat_map(|m| [1, 2, 5, 16].map(|s| (m, s)))
    {
        let bench = Bench::new(Loopback::default(), mode);
        bench.set_stalls(40, slots as u64);
        let mut dma = open(&bench, Config::new(slots, 200)).unwrap();
        assert_eq!(dma.is_scatter_gather(), mode == Mode::ScatterGather);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut queued = VecDeque::new();
        for _ in 0..2_000 {
            if rng.random_ratio(3, 5) {
                let mut sent = vec![0; rng.random_range(1..=200)];
                rng.fill(&mut sent[..]);
                match dma.send(sent.len(), |packet| packet.copy_from_slice(&sent)) {
                    Ok(()) => queued.push_back(sent),
                    Err(error) => assert!(error == Error::Busy && queued.len() >= slots),
                }
            } else if let Some(sent) = queued.pop_front() {
                assert_eq!(next(&bench, &mut dma).unwrap(), sent);
            }
        }
    }
}

#[test]
fn used_buffers_are_wiped() {
    for mode in MODES {
        let (bench, mut dma) = start(mode);
        echo(&bench, &mut dma).unwrap();
        assert_eq!(dma.unsent(), Ok(0));
        assert!(!bench.ram().windows(2).any(|pair| pair == [0x77; 2]));
    }
}

#[test]
fn a_bad_length_leaves_the_engine_running() {
    let (bench, mut dma) = start(Mode::Simple);
    assert_eq!(dma.send(0, |_| ()), Err(Error::Length));
    assert_eq!(dma.send(201, |_| ()), Err(Error::Length));
    echo(&bench, &mut dma).unwrap();
}

#[test]
fn configurations_that_do_not_fit_are_refused() {
    let bench = Bench::new(Loopback::default(), Mode::Simple);
    for config in [
        Config::new(0, 64),
        Config::new(17, 64),
        Config::new(1, 0),
        Config::new(usize::MAX, usize::MAX),
        Config::new(1, 1 << 16),
        Config::new(1, 1 << 14).with_length_bits(14),
        Config::new(1, 64).with_length_bits(64),
        Config::new(1, 64).with_narrow_addresses(),
    ] {
        assert_eq!(
            open(&bench, config).err(),
            Some(Error::Config),
            "{config:?}"
        );
    }
}

#[test]
fn a_bus_error_is_reported_until_a_reset() {
    let data = MODES.map(|mode| [(mode, Access::Read, 20), (mode, Access::Write, 20)]);
    let fetch = (Mode::ScatterGather, Access::Descriptor, 0);
    for (mode, access, after) in data.into_iter().flatten().chain([fetch]) {
        let (bench, mut dma) = start(mode);
        bench.fail_access(access, after);
        assert_eq!(echo(&bench, &mut dma), Err(Error::Bus));
        assert_eq!(dma.send(1, |_| ()), Err(Error::Bus));
        recover(&bench, &mut dma);
    }
}

#[test]
fn a_reset_in_mid_packet_is_noticed() {
    for mode in MODES {
        let (bench, mut dma) = start(mode);
        dma.send(200, |_| ()).unwrap();
        bench.run(20);
        bench.reset_dma();
        assert_eq!(next(&bench, &mut dma), Err(Error::Reset));
        recover(&bench, &mut dma);
    }
}

#[test]
fn a_hung_bus_times_out_and_so_does_the_reset() {
    for mode in MODES {
        let (bench, mut dma) = start(mode);
        bench.hang_bus(true);
        assert_eq!(echo(&bench, &mut dma), Err(Error::Timeout));
        assert_eq!(dma.reset(&mut bench.delay()), Err(Error::Timeout));
        bench.hang_bus(false);
        recover(&bench, &mut dma);
    }
}

#[test]
fn a_packet_without_end_is_an_error() {
    struct Babbler(Loopback);
    impl Core for Babbler {
        fn stream_bytes(&self) -> usize {
            4
        }
        fn cycle(&mut self, inputs: &Inputs) -> Outputs {
            let mut outputs = self.0.cycle(inputs);
            (outputs.beat.valid, outputs.beat.keep, outputs.beat.last) = (true, 0xF, false);
            outputs
        }
    }
    for mode in MODES {
        let bench = Bench::new(Babbler(Loopback::default()), mode);
        let mut dma = open(&bench, CONFIG).unwrap();
        assert_eq!(next(&bench, &mut dma), Err(Error::Device));
    }
}

#[test]
fn registers_of_all_zeros_or_all_ones_are_not_an_engine() {
    for value in [0, u32::MAX] {
        let bench = Bench::new(Loopback::default(), Mode::ScatterGather);
        bench.dma_registers().stick(Some(value));
        assert_eq!(open(&bench, CONFIG).err(), Some(Error::NotFound));
    }
}

#[test]
fn memory_is_freed_only_once_the_engine_has_stopped() {
    for mode in MODES {
        let in_flight = || {
            let (bench, mut dma) = start(mode);
            dma.send(200, |packet| packet.fill(0x77)).unwrap();
            (bench, dma)
        };

        // The model panics on an access to freed memory.
        let (bench, dma) = in_flight();
        drop(dma);
        bench.run(1_000);
        assert!(bench.ram_is_freed() && bench.ram().iter().all(|&byte| byte == 0));

        let (bench, dma) = in_flight();
        std::mem::forget(dma);
        bench.run(1_000);
        assert!(!bench.ram_is_freed());

        let (bench, dma) = in_flight();
        bench.hang_bus(true);
        drop(dma);
        assert!(!bench.ram_is_freed());
    }
}
