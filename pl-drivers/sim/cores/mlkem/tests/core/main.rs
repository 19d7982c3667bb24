//! The ML-KEM core through its real driver. One program, so that the model is linked once.

mod agreement;
mod commands;
mod driver;
mod faults;
mod link;
mod nist;
mod profile;
mod secrecy;

use pl_drivers::Error;
use pl_drivers::mlkem::{Key, ParameterSet, Request};
use pl_sim::{Mode, Port};
use pl_sim_mlkem::{Case, Driver};

const MODES: [Mode; 2] = [Mode::Simple, Mode::ScatterGather];
const SMALL: ParameterSet = ParameterSet::MlKem512;

fn generate<'c>(kem: &mut Driver<'c>, case: &Case) -> Result<Key<'c, Port>, Error> {
    let mut ek = vec![0; case.ek.len()];
    let key = kem.generate(case.set, &case.seed, &mut ek)?;
    assert!(ek == case.ek);
    Ok(key)
}

fn encapsulate(kem: &mut Driver<'_>, case: &Case) -> Result<(), Error> {
    let mut c = vec![0; case.c.len()];
    let secret = kem.encapsulate(case.set, &case.ek, &case.m, &mut c)?;
    assert!(c == case.c && secret.as_bytes() == &case.secret);
    Ok(())
}

fn decapsulate(kem: &mut Driver<'_>, key: &Key<'_, Port>, case: &Case) -> Result<(), Error> {
    let secret = kem.decapsulate(key, &case.c)?;
    assert_eq!(secret.as_bytes(), &case.secret);
    Ok(())
}

/// One of the four operations, by number, with the length of its output.
fn request<'a>(op: usize, case: &'a Case, key: &'a Key<'_, Port>) -> (Request<'a, Port>, usize) {
    match op % 4 {
        0 => (Request::Generate(case.set, &case.seed), case.ek.len()),
        1 => (Request::Load(case.set, &case.dk), 0),
        2 => (
            Request::Encapsulate(case.set, &case.ek, &case.m),
            case.c.len(),
        ),
        _ => (Request::Decapsulate(key, &case.c), 0),
    }
}

/// Overwrites coefficient `index` of a vector that is encoded at 12 bits.
fn set_coefficient(bytes: &mut [u8], index: usize, value: u16) {
    let (at, shift) = (index * 3 / 2, index % 2 * 4);
    let old = u16::from_le_bytes([bytes[at], bytes[at + 1]]);
    let new = old & !(0xFFF << shift) | value << shift;
    bytes[at..at + 2].copy_from_slice(&new.to_le_bytes());
}
