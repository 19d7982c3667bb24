//! The GEM driver against a model of the chip, and of QEMU's departures from it.

mod model;

use std::collections::VecDeque;

use fa_kyber::{CounterSource, Counts};
use pl_drivers::Error;
use pl_drivers::gem::{Config, Gem, MAX_FRAME, Mode, Speed, Statistics};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use self::model::{Cached, Model};

const MAC: [u8; 6] = [2, 3, 5, 7, 11, 13];
const CONFIG: Config = Config::new(MAC).with_rings(4, 3);

struct NoDelay;

impl embedded_hal::delay::DelayNs for NoDelay {
    fn delay_ns(&mut self, _: u32) {}
}

fn start(mode: Mode) -> (Model, Gem<Model, Cached>) {
    let model = Model::new(mode);
    let gem = model.open(model.buffers(), CONFIG.with_mode(mode));
    (model, gem.unwrap())
}

fn frame(len: usize, filler: u8) -> Vec<u8> {
    let mut frame = MAC.to_vec();
    frame.resize(len, filler);
    frame
}

fn send(gem: &mut Gem<Model, Cached>, frame: &[u8]) -> Result<(), Error> {
    gem.send(frame.len(), |buffer| buffer.copy_from_slice(frame))
}

fn receive(gem: &mut Gem<Model, Cached>) -> Option<Vec<u8>> {
    gem.receive(<[u8]>::to_vec)
}

#[test]
fn frames_keep_their_order_and_are_all_accounted_for() {
    let (model, mut gem) = start(Mode::Silicon);
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let (mut waiting, mut sent) = (VecDeque::new(), Vec::new());
    let (mut bytes, mut lost, mut refused) = (0, 0, 0);
    for turn in 0..3000 {
        let frame = frame(14 + rng.next_u32() as usize % 1501, turn as u8);
        match rng.next_u32() % 4 {
            0 => {
                model.chip().arrive(&frame);
                if waiting.len() < 4 {
                    bytes += frame.len() as u64 + 4;
                    waiting.push_back(frame);
                } else {
                    lost += 1;
                }
            }
            1 => assert_eq!(receive(&mut gem), waiting.pop_front()),
            2 if sent.len() - model.chip().sent.len() == 3 => {
                assert_eq!(send(&mut gem, &frame), Err(Error::Busy));
                refused += 1;
            }
            2 => {
                send(&mut gem, &frame).unwrap();
                sent.push(frame);
            }
            _ => {
                model.chip().stalled = rng.next_u32() % 2 == 0;
                model.chip().transmit();
            }
        }
    }
    model.chip().stalled = false;
    model.chip().transmit();
    assert!(model.chip().sent == sent && lost > 0 && refused > 0);
    let counted = gem.statistics();
    assert_eq!(counted.frames_sent, sent.len() as u64);
    assert_eq!(
        (counted.bytes_received, counted.frames_dropped),
        (bytes, lost)
    );
}

#[test]
fn a_zynq_7000_receives_again_after_each_flood() {
    let model = Model::zynq_7000();
    let mut gem = model.open(model.buffers(), CONFIG).unwrap();
    for round in 0..5 {
        // One frame first, so that each flood meets the ring at another place.
        model.chip().arrive(&frame(60, round));
        assert_eq!(receive(&mut gem), Some(frame(60, round)));
        (0..9).for_each(|number| model.chip().arrive(&frame(60, number)));
        let kept = (0..4).map(|number| frame(60, number));
        assert!(std::iter::from_fn(|| receive(&mut gem)).eq(kept));
        send(&mut gem, &frame(60, round)).unwrap();
    }
    assert_eq!(gem.check(), Ok(()));
    assert_eq!(model.chip().sent.len(), 5);
}

#[test]
fn strangers_frames_and_bad_descriptors_give_nothing() {
    let (model, mut gem) = start(Mode::Silicon);
    model.chip().arrive(&[4; 60]);
    assert_eq!(gem.peek(), None);
    for status in [1 << 14 | 60, 1 << 15 | 60, 3 << 14, 3 << 14 | 1537, !0] {
        model.chip().deposit(&frame(60, 0), status);
        model.chip().arrive(&[0xff; 60]);
        assert_eq!(gem.peek(), Some(&[0xff; 60][..]));
        assert_eq!(receive(&mut gem), Some(vec![0xff; 60]));
    }
    for len in [0, 13, MAX_FRAME + 1] {
        assert_eq!(gem.send(len, |_| ()), Err(Error::Length));
    }
}

#[test]
fn silicon_counters_clear_and_saturate() {
    let (model, mut gem) = start(Mode::Silicon);
    for (offset, count) in [(0x100, 5 << 32 | 7), (0x150, 100), (0x190, 1022)] {
        model.chip().count(offset, count);
    }
    for (offset, count) in [(0x184, 1), (0x188, 2), (0x18c, 4), (0x194, 8)] {
        model.chip().count(offset, count);
    }
    let expected = Counts::new().with_wire_bytes(5 << 32 | 107);
    let expected = expected.with_crc_errors(1022).with_length_errors(15);
    assert_eq!(gem.read(), Ok(expected));
    assert_eq!(gem.statistics(), Statistics::default());
    model.chip().count(0x190, 50_000);
    let full = Counts::new().with_crc_errors(1023).with_saturated(true);
    assert_eq!(gem.read(), Ok(full));
    assert_eq!(gem.read(), Ok(Counts::new()));
}

#[test]
fn qemu_counters_run_on_with_their_halves_swapped() {
    let model = Model::new(Mode::Qemu);
    model.chip().count(0x150, 0xffff_fff0);
    model.chip().count(0x158, 0xffff_ffff);
    let gem = model.open(model.buffers(), CONFIG.with_mode(Mode::Qemu));
    let mut gem = gem.unwrap();
    model.chip().arrive(&frame(60, 0));
    let counted = gem.statistics();
    assert_eq!((counted.bytes_received, counted.frames_received), (64, 1));
    assert_eq!(gem.statistics(), Statistics::default());
}

#[test]
fn only_qemu_mode_drains_qemus_backlog() {
    for (mode, delivered) in [(Mode::Qemu, 9), (Mode::Silicon, 4)] {
        let model = Model::new(Mode::Qemu);
        let mut gem = model.open(model.buffers(), CONFIG.with_mode(mode)).unwrap();
        (0..9).for_each(|number| model.chip().arrive(&frame(60, number)));
        let expected = (0..delivered).map(|number| frame(60, number));
        assert!(std::iter::from_fn(|| receive(&mut gem)).eq(expected));
    }
}

#[test]
fn faults_are_named_and_recovery_clears_them() {
    for (register, value, error) in [
        (0x14, 1 << 4, Error::Bus),
        (0x14, 1 << 8, Error::Bus),
        (0x20, 1 << 3, Error::Bus),
        (0x14, 1 << 6, Error::Device),
        (0x00, 0, Error::Reset),
    ] {
        let (model, mut gem) = start(Mode::Silicon);
        model.chip().arrive(&frame(60, 1));
        model.chip().registers.insert(register, value);
        send(&mut gem, &frame(60, 1)).unwrap();
        assert_eq!(gem.check(), Err(error));
        gem.recover().unwrap();
        model.chip().arrive(&frame(60, 2));
        assert_eq!(receive(&mut gem), Some(frame(60, 2)));
        send(&mut gem, &frame(60, 3)).unwrap();
        assert_eq!(model.chip().sent.last(), Some(&frame(60, 3)));
        drop(gem);
        assert_eq!(model.chip().registers[&0], 0);
    }
}

#[test]
fn no_frame_passes_a_failed_cache_operation() {
    let (model, mut gem) = start(Mode::Silicon);
    model.chip().arrive(&frame(60, 1));
    model.chip().cache_fails = true;
    assert_eq!(receive(&mut gem), None);
    assert_eq!(send(&mut gem, &frame(60, 1)), Err(Error::Os));
    assert_eq!(gem.check(), Err(Error::Os));
    model.chip().cache_fails = false;
    assert_eq!(gem.recover(), Ok(()));
}

#[test]
fn unfit_memory_and_absent_hardware_are_refused() {
    let model = Model::new(Mode::Silicon);
    let refusal = |buffers, config| model.open(buffers, config).err();
    for config in [CONFIG.with_rings(1, 4), CONFIG.with_rings(200, 4)] {
        assert_eq!(refusal(model.buffers(), config), Some(Error::Config));
    }
    for address in [0x10_0020, 0xffff_f000, !63] {
        let mut buffers = model.buffers();
        buffers.bus_address = address;
        assert_eq!(refusal(buffers, CONFIG), Some(Error::Config));
    }
    for id in [0, !0] {
        model.chip().registers.insert(0xfc, id);
        assert_eq!(refusal(model.buffers(), CONFIG), Some(Error::NotFound));
    }
}

#[test]
fn the_phy_gives_the_best_shared_speed() {
    let (model, mut gem) = start(Mode::Silicon);
    let wait = &mut NoDelay;
    assert_eq!(gem.find_phy(wait), Err(Error::NotFound));
    model.chip().phy[1] = 0x7949;
    assert_eq!(gem.find_phy(wait), Ok(7));
    assert_eq!(gem.link_speed(7, wait), Ok(None));
    gem.phy_write(7, 4, 0x01e1, wait).unwrap();
    gem.phy_write(7, 9, 0x0300, wait).unwrap();
    for (partner, gigabit, speed, bits) in [
        (0x01e1, 0x0800, Speed::Mbit1000, 0x400),
        (0x01e1, 0x0400, Speed::Mbit100, 1),
        (0x0061, 0, Speed::Mbit10, 0),
    ] {
        let mut chip = model.chip();
        (chip.phy[1], chip.phy[5], chip.phy[10]) = (0x796d, partner, gigabit);
        chip.link_dropped = true;
        drop(chip);
        assert_eq!(gem.link_speed(7, wait), Ok(Some(speed)));
        gem.set_speed(speed);
        assert_eq!(model.chip().registers[&4] & 0x403, bits | 2);
    }
    model.chip().phy[5] = 0x00a1;
    assert_eq!(gem.link_speed(7, wait), Err(Error::Config));
    assert_eq!(gem.link_speed(8, wait), Err(Error::NotFound));
    assert_eq!(gem.phy_read(32, 1, wait), Err(Error::Config));
    model.chip().mdio_busy = u32::MAX;
    assert_eq!(gem.phy_read(7, 1, wait), Err(Error::Timeout));
}

#[cfg(feature = "smoltcp")]
#[test]
fn smoltcp_can_answer_a_frame_while_it_reads_it() {
    use smoltcp::phy::{Device, RxToken, TxToken};
    use smoltcp::time::Instant;

    let (model, mut gem) = start(Mode::Silicon);
    model.chip().stalled = true;
    (0..4).for_each(|number| model.chip().arrive(&frame(MAX_FRAME, number)));
    let mut echo_all = || {
        while let Some((rx, tx)) = Device::receive(&mut gem, Instant::ZERO) {
            rx.consume(|frame| tx.consume(frame.len(), |reply| reply.copy_from_slice(frame)));
        }
        gem.transmit(Instant::ZERO).is_some()
    };
    // The fourth frame waits until there is room to answer it.
    assert!(!echo_all());
    model.chip().stalled = false;
    model.chip().transmit();
    assert!(echo_all());
    let expected: Vec<_> = (0..4).map(|number| frame(MAX_FRAME, number)).collect();
    assert!(model.chip().sent == expected);

    // The tokens nest either way round.
    model.chip().arrive(&frame(60, 4));
    let (rx, tx) = Device::receive(&mut gem, Instant::ZERO).unwrap();
    tx.consume(60, |reply| rx.consume(|frame| reply.copy_from_slice(frame)));
    assert_eq!(model.chip().sent[4], frame(60, 4));
}

#[test]
fn a_frame_over_the_limit_is_dropped() {
    let (model, mut gem) = start(Mode::Silicon);
    for len in [MAX_FRAME + 1, MAX_FRAME] {
        model.chip().arrive(&frame(len, 0));
    }
    assert_eq!(gem.receive(<[u8]>::len), Some(MAX_FRAME));
}
