//! Resets in mid-operation, and hardware that fails.

use std::time::Duration;

use pl_drivers::Error;
use pl_drivers::mlkem::{Core, Request};
use pl_sim::{Access, Mode};
use pl_sim_mlkem::{Case, Rig, SETS};

use crate::{MODES, SMALL, decapsulate, encapsulate, generate, request};

#[test]
fn cancelling_an_operation_at_any_point_keeps_the_keys() {
    let rig = Rig::new(Mode::ScatterGather);
    let kem = &mut rig.driver().unwrap();
    for (set, _) in SETS {
        let case = Case::new(set, 0);
        let key = generate(kem, &case).unwrap();
        for (op, cycles) in (0..1_100 * set as u64).step_by(61).enumerate() {
            kem.submit(request(op, &case, &key).0).unwrap();
            rig.bench.run(cycles);
            kem.cancel().unwrap();
            assert_eq!(rig.core.free_slots(), 7);
            // Decaps uses every unit.
            decapsulate(kem, &key, &case).unwrap();
        }
    }
}

#[test]
fn a_hardware_reset_is_reported_and_the_core_restarts_without_its_keys() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    for (set, _) in SETS {
        let case = Case::new(set, 0);
        let mut key = generate(kem, &case).unwrap();
        for (op, cycles) in (0..1_100 * set as u64).step_by(227).enumerate() {
            let (request, len) = request(op, &case, &key);
            kem.submit(request).unwrap();
            rig.bench.run(cycles);
            rig.bench.reset_core();
            assert_eq!(kem.finish(&mut vec![0; len]).err(), Some(Error::Reset));
            assert_eq!(encapsulate(kem, &case), Err(Error::Reset));

            assert_eq!(kem.cancel(), Err(Error::Reset));
            kem.recover().unwrap();
            let new_key = generate(kem, &case).unwrap();
            assert_eq!(decapsulate(kem, &key, &case), Err(Error::KeyLost));
            key = new_key;
            decapsulate(kem, &key, &case).unwrap();
        }
    }
}

#[test]
fn bus_errors_and_a_hung_bus_are_faults_that_a_reset_clears() {
    let case = Case::new(SMALL, 0);
    for mode in MODES {
        let rig = Rig::new(mode);
        let kem = &mut rig.driver().unwrap();
        kem.set_timeout(Duration::from_micros(100));
        let key = generate(kem, &case).unwrap();
        for (access, after) in [Access::Read, Access::Write]
            .into_iter()
            .flat_map(|a| [(a, 0), (a, 50)])
        {
            rig.bench.fail_access(access, after);
            assert_eq!(encapsulate(kem, &case), Err(Error::Bus));
            assert_eq!(decapsulate(kem, &key, &case), Err(Error::Bus));
            kem.recover().unwrap();
            decapsulate(kem, &key, &case).unwrap();
        }

        rig.bench.hang_bus(true);
        let (result, cycles) = rig.timed(|| generate(kem, &case));
        assert_eq!(result.err(), Some(Error::Timeout));
        assert!((10_000..11_000).contains(&cycles), "{cycles}");
        assert_eq!(rig.core.free_slots(), 7);
        rig.bench.hang_bus(false);
        kem.recover().unwrap();
        decapsulate(kem, &key, &case).unwrap();
    }
}

#[test]
fn registers_that_read_all_zeros_or_all_ones_release_nothing() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    let (case, regs) = (Case::new(SMALL, 0), rig.bench.core_registers());
    for (value, error) in [(0, Error::Reset), (u32::MAX, Error::NotFound)] {
        kem.submit(Request::Encapsulate(SMALL, &case.ek, &case.m))
            .unwrap();
        rig.bench.run(3_000);
        regs.stick(Some(value));
        let mut c = vec![0; case.c.len()];
        assert_eq!(kem.finish(&mut c).err(), Some(error));
        assert!(c.iter().all(|&byte| byte == 0));
        assert_eq!(kem.recover(), Err(Error::NotFound));
        assert_eq!(kem.zeroise(), Err(Error::NotFound));
        assert_eq!(Core::new(regs.clone()).err(), Some(Error::NotFound));

        regs.stick(None);
        kem.recover().unwrap();
        encapsulate(kem, &case).unwrap();
    }
}

/// The real core, with one bit inverted in one beat that it sends.
struct Corrupt<C> {
    core: C,
    beats_left: i64,
}

impl<C: pl_sim::Core> pl_sim::Core for Corrupt<C> {
    fn stream_bytes(&self) -> usize {
        self.core.stream_bytes()
    }

    fn cycle(&mut self, inputs: &pl_sim::Inputs) -> pl_sim::Outputs {
        let mut outputs = self.core.cycle(inputs);
        outputs.beat.data[3] ^= u8::from(self.beats_left == 0);
        self.beats_left -= i64::from(outputs.beat.valid && inputs.tready && !inputs.reset);
        outputs
    }
}

#[test]
fn the_self_test_notices_one_wrong_bit() {
    // In ML-KEM-512's s, t, z, c and each of its three secrets; then in the larger sets.
    for beats_left in [5, 100, 203, 250, 302, 310, 314, 600, 1_400] {
        let core = pl_sim::verilated!(pq_mlkem_probed);
        let rig = Rig::around(Corrupt { core, beats_left }, Mode::Simple);
        assert_eq!(
            rig.driver().err(),
            Some(Error::SelfTest),
            "beat {beats_left}"
        );
    }
}
