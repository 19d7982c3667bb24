//! `pl-drivers` on devices whose registers, descriptors and DMA writes go wrong in arbitrary ways.
//!
//! The devices are honest stand-ins, so that the drivers get past their self-tests. An input is a
//! byte that chooses the driver, a byte for its settings, and lies of six bytes each: how many
//! words to leave alone, what to do, and a value.
#![no_main]

mod pl {
    pub(crate) mod board;
    pub(crate) mod dma;
    pub(crate) mod gcm;
    pub(crate) mod gem;
    pub(crate) mod mlkem;
    pub(crate) mod trng;
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[driver, choice, ref lies @ ..] = input else {
        return;
    };
    let run = [pl::gcm::run, pl::trng::run, pl::mlkem::run, pl::gem::run];
    run[usize::from(driver % 4)](choice, lies.as_chunks().0);
});
