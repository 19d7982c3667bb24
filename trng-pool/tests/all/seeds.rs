//! A seed carried across boots.

use trng_pool::{Error, Pool, Seed};

use crate::common::random;
use crate::pool::draw;

fn provisioned() -> [u8; Seed::LEN] {
    *Seed::from_secret(&[7; 32]).as_bytes()
}

/// One boot of a device with no source. `durable` says whether the write reaches the flash, and
/// `reported` whether the driver lives to say so.
fn boot(flash: &mut [u8; Seed::LEN], durable: bool, reported: bool) -> Result<[u8; 32], Error> {
    let mut pool = Pool::new(());
    let outcome = pool.restore_trusted_seed(Seed::from_bytes(flash)?, |next| {
        if durable {
            *flash = *next.as_bytes();
        }
        if reported { Ok(()) } else { Err(()) }
    });
    assert_eq!(pool.is_ready(), outcome.is_ok());
    outcome.and_then(|()| draw(&mut pool))
}

#[test]
fn no_two_boots_share_output_wherever_the_power_fails() {
    let mut flash = provisioned();
    let mut seen = std::collections::HashSet::new();
    for cut in random(1, 300) {
        match cut % 3 {
            0 => assert!(seen.insert(boot(&mut flash, true, true).unwrap())),
            cut => assert_eq!(
                boot(&mut flash, cut == 1, false),
                Err(Error::SeedNotReplaced)
            ),
        }
    }
}

#[test]
fn an_untrusted_seed_is_mixed_in_but_earns_nothing() {
    let run = |restore: bool, stored: bool| {
        let mut pool = Pool::new_lean(());
        if restore {
            let seed = Seed::from_bytes(&provisioned()).unwrap();
            let outcome = pool.restore_seed(seed, |_| stored.then_some(()).ok_or(()));
            assert_eq!(outcome.is_ok(), stored);
        }
        assert_eq!(draw(&mut pool), Err(Error::NeedsEntropy));
        pool.add_trusted_entropy(&random(1, 40), 320).unwrap();
        draw(&mut pool).unwrap()
    };
    assert_ne!(run(true, true), run(false, false));
    assert_eq!(run(true, false), run(false, false));
}

#[test]
fn blank_torn_and_damaged_seeds_are_refused() {
    let good = provisioned();
    let refused = |bytes: &[u8]| assert_eq!(Seed::from_bytes(bytes).unwrap_err(), Error::BadSeed);
    refused(&[0; Seed::LEN]);
    refused(&[&good[..], &[0]].concat());
    for at in 0..Seed::LEN {
        refused(&good[..at]);
        refused(&[&good[..at], &[0xff; Seed::LEN][at..]].concat());
        for bit in 0..8 {
            let mut damaged = good;
            damaged[at] ^= 1 << bit;
            refused(&damaged);
        }
    }
}

#[test]
fn the_stored_format_is_fixed() {
    assert_eq!(
        hex::encode(provisioned()),
        format!("01000000{}f55a6959", "07".repeat(32))
    );
}

#[test]
fn erased_flash_never_seeds_a_pool() {
    for blank in [0, 0xff] {
        let seed = || Seed::from_secret(&[blank; 32]);
        let store = |_: &Seed| -> Result<(), ()> { panic!("a blank seed has no successor") };
        let mut pool = Pool::new_lean(());
        let outcomes = [
            Seed::from_bytes(seed().as_bytes()).map(drop),
            pool.restore_seed(seed(), store),
            pool.restore_trusted_seed(seed(), store),
            pool.add_trusted_entropy(&[blank; 40], 320),
        ];
        assert_eq!(outcomes, [Err(Error::BadSeed); 4]);
        assert_eq!(draw(&mut pool), Err(Error::NeedsEntropy));
    }
    let mut half_written = [7; 32];
    half_written[24..].fill(0xff);
    assert!(Seed::from_bytes(Seed::from_secret(&half_written).as_bytes()).is_err());
}
