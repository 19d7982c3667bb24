use super::{MAX_PACKET, MlKem, ParameterSet, Request};
use crate::{DmaMemory, Error, Registers, Wait};

const SEED: [u8; 64] = counting(0);
const M: [u8; 32] = counting(64);

/// For each set: the secret that `SEED` and `M` give, and the one that comes of flipping the lowest
/// bit of their ciphertext. The first depends on all of `ek`, the second on all of the ciphertext.
const ANSWERS: [(ParameterSet, [u128; 2], [u128; 2]); 3] = [
    (
        ParameterSet::MlKem512,
        [
            0x14cace3e48771b316676afad2cfcfe84,
            0x88daaa4fad954e57236caa3f24a42cf7,
        ],
        [
            0x32ee1fb3f7bd2915218e9c1b2d0d2da8,
            0x8f0edce6804278bab3a6123c5bb64fc4,
        ],
    ),
    (
        ParameterSet::MlKem768,
        [
            0x9cddd089ffe70e3996e76f7c8d06746d,
            0xf34d07e8657bc0fcf2bb0e1c3084aea1,
        ],
        [
            0xdcfc80c6db46ff7028e3a4398651c063,
            0xae7a42c107a6dc8cb07141861698ab92,
        ],
    ),
    (
        ParameterSet::MlKem1024,
        [
            0x0ad8d1ea1b8dd788979b4379581218df,
            0x9321bdce5567eca42ae6be7d395f1a54,
        ],
        [
            0x8f2c880890996c587aa500cf8b6da033,
            0x72de706a9f96075744bb0956ea6fbaac,
        ],
    ),
];

const fn counting<const N: usize>(from: u8) -> [u8; N] {
    let mut bytes = [0; N];
    let mut i = 0;
    while i < N {
        bytes[i] = from + i as u8;
        i += 1;
    }
    bytes
}

impl<R: Registers, M: DmaMemory, W: Wait> MlKem<'_, R, M, W> {
    pub(super) fn self_test(&mut self) -> Result<(), Error> {
        for (set, accepted, rejected) in ANSWERS {
            match self.known_answers(set) {
                Ok(secrets) if secrets == [accepted, accepted, rejected] => {}
                Ok(_) | Err(Error::SelfTest | Error::InvalidKey | Error::KeyLost) => {
                    return Err(Error::SelfTest);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn known_answers(&mut self, set: ParameterSet) -> Result<[[u128; 2]; 3], Error> {
        let private = &mut [0; MAX_PACKET][..set.expanded_key_len()];
        let ciphertext = &mut [0; ParameterSet::MlKem1024.ciphertext_len()][..set.ciphertext_len()];
        // dk = s | ek | H(ek) | z
        let public = private.len() - 64 - set.encapsulation_key_len()..private.len() - 64;

        self.run(Request::GenerateAndExport(set, &SEED), private)?;
        let sent = self.encapsulate(set, &private[public.clone()], &M, ciphertext)?;
        let key = self.load(set, private)?;
        let received = self.decapsulate(&key, ciphertext)?;
        ciphertext[0] ^= 1;
        let rejected = self.decapsulate(&key, ciphertext)?;
        drop(key);

        // A coefficient of 4095 is not reduced, and spoils the hash.
        private[public.start..][..2].fill(0xFF);
        refused(self.load(set, private))?;
        refused(self.encapsulate(set, &private[public], &M, ciphertext))?;

        Ok([sent, received, rejected].map(|secret| {
            let (halves, _) = secret.as_bytes().as_chunks();
            [halves[0], halves[1]].map(u128::from_be_bytes)
        }))
    }
}

fn refused<T>(result: Result<T, Error>) -> Result<(), Error> {
    match result {
        Ok(_) => Err(Error::SelfTest),
        Err(Error::InvalidKey) => Ok(()),
        Err(error) => Err(error),
    }
}
