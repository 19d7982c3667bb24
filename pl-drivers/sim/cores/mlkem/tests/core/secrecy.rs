//! Secrets set no cycle count, and leave nothing behind.

use std::collections::HashSet;

use pl_drivers::mlkem::{Core, MlKem, Request, Unit, dma_config};
use pl_drivers::{Error, Registers};
use pl_sim::{Bench, Mode, Port};
use pl_sim_mlkem::{Case, Driver, Rig, SETS, snapshot};

use crate::{SMALL, decapsulate, encapsulate, generate, request};

/// All that software can see of how long an operation took.
fn timing(rig: &Rig, work: impl FnOnce()) -> Vec<u64> {
    let counters = |&unit| [rig.core.busy_cycles(unit), rig.core.stalled_cycles(unit)];
    let mut seen = vec![rig.timed(work).1, rig.core.activity().cycles().into()];
    seen.extend(Unit::ALL.iter().flat_map(counters).map(u64::from));
    seen
}

#[test]
fn only_rho_sets_the_pace() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    for (set, _) in SETS {
        let case = Case::new(set, 0);
        let (s_len, z_at) = (case.ek.len() - 32, case.dk.len() - 32);
        let mut seen: [HashSet<_>; 4] = Default::default();
        let (mut accepted, mut rejected) = (0, 0);
        for number in 0..12 {
            let other = Case::new(set, number);
            let (mut ek, mut c) = (case.ek.clone(), case.c.clone());

            let mut seed = other.seed;
            seed[..32].copy_from_slice(&case.seed[..32]);
            seen[0].insert(timing(&rig, || {
                kem.generate(set, &seed, &mut ek).unwrap();
            }));
            seen[1].insert(timing(&rig, || {
                kem.encapsulate(set, &ek, &other.m, &mut c).unwrap();
            }));

            // The same ek, under another z and, every other time, another s.
            let mut dk = case.dk.clone();
            dk[z_at..].copy_from_slice(&other.dk[z_at..]);
            if number % 2 == 1 {
                dk[..s_len].copy_from_slice(&other.dk[..s_len]);
            }
            let mut key = None;
            seen[2].insert(timing(&rig, || key = kem.load(set, &dk).ok()));
            let key = key.unwrap();
            for c in [&case.c, &case.forged.0, &c, &other.c, &vec![0; c.len()]] {
                seen[3].insert(timing(&rig, || {
                    let secret = kem.decapsulate(&key, c).unwrap();
                    accepted += u32::from(secret.as_bytes() == &case.secret);
                    rejected += u32::from(secret.as_bytes() == &case.forged.1);
                }));
            }
        }
        assert!(accepted > 0 && rejected > 0);
        assert_eq!(seen.each_ref().map(HashSet::len), [1; 4], "{set:?}");
    }
}

/// `d` gives `rho` as well as the secrets, so it cannot be varied alone. But the sponge samples the
/// same entries, transposed, in Encaps, which sees only the public key. If its work in the two
/// differs by a constant, then `d` adds nothing to what `rho` tells.
#[test]
fn key_generation_does_no_work_that_the_public_key_does_not_explain() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    for (set, _) in SETS {
        let (mut differences, mut totals) = (HashSet::new(), HashSet::new());
        for number in 0..12 {
            let case = Case::new(set, number);
            generate(kem, &case).unwrap();
            let mut busy: Vec<_> = Unit::ALL.iter().map(|&u| rig.core.busy_cycles(u)).collect();
            encapsulate(kem, &case).unwrap();
            let sponge = &mut busy[Unit::Sponge as usize];
            totals.insert(*sponge);
            *sponge = sponge.wrapping_sub(rig.core.busy_cycles(Unit::Sponge));
            differences.insert(busy);
        }
        assert!(totals.len() > 1);
        assert_eq!(differences.len(), 1, "{set:?}: {differences:?}");
    }
}

/// The real core, behind a stream that does not hold its last word on the pins. Those would count as
/// state in a snapshot.
struct QuietPins<C>(C);

impl<C: pl_sim::Core> pl_sim::Core for QuietPins<C> {
    fn stream_bytes(&self) -> usize {
        self.0.stream_bytes()
    }

    fn cycle(&mut self, inputs: &pl_sim::Inputs) -> pl_sim::Outputs {
        let mut inputs = *inputs;
        if !inputs.beat.valid {
            inputs.beat = pl_sim::Beat::default();
        }
        self.0.cycle(&inputs)
    }
}

/// The core's whole state after `work`, from the same start each time.
fn state_after(rig: &Rig, kem: &mut Driver<'_>, work: impl FnOnce(&mut Driver<'_>)) -> Vec<u8> {
    kem.cancel().unwrap();
    rig.bench.reset_core();
    kem.recover().unwrap();
    work(kem);
    snapshot(&rig.bench)
}

/// Two runs with the same public key and different secrets must end in the same state, bit for bit.
#[test]
fn a_clean_core_holds_no_trace_of_any_secret() {
    let rig = Rig::around(QuietPins(pl_sim::verilated!(pq_mlkem_probed)), Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    // The smallest set has the widest noise, and the largest fills every buffer.
    for (set, _) in [SETS[0], SETS[2]] {
        let public = Case::new(set, 0);
        let s_len = public.ek.len() - 32;
        let variants = [0, 1].map(|number| {
            let mut case = Case::new(set, number);
            case.seed[..32].copy_from_slice(&public.seed[..32]);
            case.ek.clone_from(&public.ek);
            case.dk[s_len..][..public.ek.len() + 32]
                .copy_from_slice(&public.dk[s_len..][..public.ek.len() + 32]);
            case
        });
        for (op, abort_after) in (0..4).flat_map(|op| [(op, None), (op, Some(900))]) {
            let mut run = |case: &Case, scrubbed| {
                state_after(&rig, kem, |kem| {
                    let key = kem.load(set, &case.dk).unwrap();
                    let (request, len) = request(op, case, &key);
                    kem.submit(request).unwrap();
                    match abort_after {
                        None => drop(kem.finish(&mut vec![0; len]).unwrap()),
                        Some(cycles) => rig.bench.run(cycles),
                    }
                    match (scrubbed, abort_after) {
                        (false, _) => {}
                        (true, Some(_)) => kem.zeroise().unwrap(),
                        (true, None) => {
                            drop(key);
                            kem.wait_until_clean().unwrap();
                        }
                    }
                })
            };
            assert!(run(&variants[0], false) != run(&variants[1], false));
            let (first, second) = (run(&variants[0], true), run(&variants[1], true));
            let traces: Vec<_> = (0..first.len())
                .filter(|&at| first[at] != second[at])
                .collect();
            assert_eq!(traces, [0; 0], "{set:?}, operation {op}, {abort_after:?}");
        }
    }
}

fn holds(state: &[u8], secret: &[u8]) -> bool {
    let words: HashSet<_> = secret.chunks_exact(8).collect();
    state.windows(8).any(|word| words.contains(word))
}

#[test]
fn the_scrubber_spares_resident_keys_and_nothing_else() {
    let rig = Rig::new(Mode::Simple);
    // The simulator's padding holds whatever the heap did, perhaps another test's copy of these
    // keys. It never changes, so only what has changed since power-up is searched.
    let initial = snapshot(&rig.bench);
    let changed = || -> Vec<u8> {
        let state = snapshot(&rig.bench);
        let words = state.chunks(8).zip(initial.chunks(8));
        let new = words.filter(|(now, then)| now != then);
        new.flat_map(|(now, _)| now).copied().collect()
    };
    let kem = &mut rig.driver().unwrap();
    let (long, short) = (Case::new(SETS[2].0, 0), Case::new(SMALL, 0));

    // The short key takes the long one's slot before the scrubber has been there.
    drop(generate(kem, &long).unwrap());
    let key = generate(kem, &short).unwrap();
    decapsulate(kem, &key, &short).unwrap();
    let state = changed();
    assert!(holds(&state, &long.dk) && holds(&state, &short.secret) && holds(&state, &short.m));

    kem.wait_until_clean().unwrap();
    let state = changed();
    assert!(!holds(&state, &long.dk) && !holds(&state, &short.secret) && !holds(&state, &short.m));
    decapsulate(kem, &key, &short).unwrap();
}

#[test]
fn no_secret_stays_in_dma_memory() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    let case = Case::new(SMALL, 0);
    case.check(&rig, kem);
    let secrets = [
        &case.seed[..],
        &case.m,
        &case.dk,
        &case.secret,
        &case.forged.1,
    ]
    .concat();
    assert!(!holds(&rig.bench.ram(), &secrets));

    kem.submit(Request::Generate(SMALL, &case.seed)).unwrap();
    assert!(holds(&rig.bench.ram(), &secrets));
    kem.zeroise().unwrap();
    assert!(!holds(&rig.bench.ram(), &secrets));
}

#[test]
fn no_secret_stays_in_dma_memory_after_an_interruption() {
    /// A whole operation's time passes after each read.
    struct Interrupted<'a>(Port, Option<&'a Bench>);

    impl Registers for Interrupted<'_> {
        fn read(&self, offset: usize) -> u32 {
            let value = self.0.read(offset);
            self.1.inspect(|bench| bench.run(3_000));
            value
        }

        fn write(&self, offset: usize, value: u32) {
            self.0.write(offset, value);
        }
    }

    let (rig, case) = (Rig::new(Mode::Simple), Case::new(SMALL, 0));
    let bench = &rig.bench;
    let core = Core::new(Interrupted(bench.core_registers(), None)).unwrap();
    let dma = Interrupted(bench.dma_registers(), Some(bench));
    let memory = bench.memory(dma_config().memory_len());
    let mut kem = MlKem::new(&core, dma, memory, dma_config(), rig.wait()).unwrap();
    let _key = kem
        .generate(SMALL, &case.seed, &mut case.ek.clone())
        .unwrap();
    assert!(!holds(&bench.ram(), &case.seed));
}

#[test]
fn recovery_repeats_a_lost_zeroise() {
    let rig = Rig::new(Mode::Simple);
    let (kem, case) = (&mut rig.driver().unwrap(), Case::new(SMALL, 0));
    let (key, regs) = (generate(kem, &case).unwrap(), rig.bench.core_registers());
    regs.stick(Some(0));
    assert!(kem.zeroise().is_err());
    regs.stick(None);
    kem.recover().unwrap();
    assert_eq!(decapsulate(kem, &key, &case), Err(Error::KeyLost));
}
