//! Inputs at and past each limit. Running a case also shows that a refusal wrote nothing.

use hybrid_kem_small::{Error, MlDsa, MlKem};

use crate::Case;
use crate::case::{op, refusal};

pub(crate) fn cases() -> Vec<Case> {
    let kems = [kem::<2>(), kem::<3>(), kem::<4>()];
    let dsas = [dsa::<4, 4>(), dsa::<6, 5>(), dsa::<8, 7>()];
    kems.into_iter().chain(dsas).flatten().collect()
}

fn dsa<const K: usize, const L: usize>() -> Vec<Case> {
    let mut cases = Vec::new();
    let (key, signature) = (MlDsa::<K, L>::PUBLIC_KEY_LEN, MlDsa::<K, L>::SIGNATURE_LEN);
    for (lengths, error) in [
        ([key, 255, 0, signature], Error::Signature),
        ([key, 256, 0, signature], Error::Length),
        ([key - 1, 0, 0, signature], Error::Length),
        ([key + 1, 0, 0, signature], Error::Length),
        ([key, 0, 0, signature - 1], Error::Length),
        ([key, 0, 0, signature + 1], Error::Length),
        ([0; 4], Error::Length),
    ] {
        let inputs = lengths.map(|len| &[0; 4628][..len]);
        cases.push(Case::new(op::VERIFY, K as u8, &inputs, &refusal(error)));
    }
    cases
}

fn kem<const K: usize>() -> Vec<Case> {
    let seed = [7; 64];
    let mut key = vec![0; MlKem::<K>::ENCAPSULATION_KEY_LEN];
    let mut expanded = vec![0; MlKem::<K>::EXPANDED_KEY_LEN];
    let c = vec![0; MlKem::<K>::CIPHERTEXT_LEN];
    MlKem::<K>::generate_expanded(&seed, &mut key, &mut expanded).unwrap();

    let mut cases = Vec::new();
    let mut refuse = |op, inputs: &[&[u8]], error| {
        cases.push(Case::new(op, K as u8, inputs, &refusal(error)));
    };
    refuse(
        op::DECAPSULATE,
        &[&[8; 64], &key, &c],
        Error::DecapsulationKey,
    );
    for change in [isize::MIN, -1, 1] {
        let resize = |bytes: &[u8]| vec![0; bytes.len().saturating_add_signed(change)];
        let wrong_length: [(u8, &[&[u8]]); 7] = [
            (op::CHECK_KEY, &[&resize(&key)]),
            (op::CHECK_EXPANDED, &[&resize(&expanded)]),
            (op::ENCAPSULATE, &[&resize(&key), &[0; 32]]),
            (op::DECAPSULATE, &[&seed, &resize(&key), &c]),
            (op::DECAPSULATE, &[&seed, &key, &resize(&c)]),
            (op::DECAPSULATE_EXPANDED, &[&resize(&expanded), &c]),
            (op::DECAPSULATE_EXPANDED, &[&expanded, &resize(&c)]),
        ];
        for (op, inputs) in wrong_length {
            refuse(op, inputs, Error::Length);
        }
    }

    for position in [0, 1, 255, 256, 256 * K - 1] {
        for value in [3328u32, 3329, 4095] {
            let mut key = vec![0; key.len()];
            let pair = (value << (position % 2 * 12)).to_le_bytes();
            key[position / 2 * 3..][..3].copy_from_slice(&pair[..3]);
            let expected = &refusal(Error::EncapsulationKey)[..usize::from(value >= 3329)];
            cases.push(Case::new(op::CHECK_KEY, K as u8, &[&key], expected));
        }
    }
    cases
}

#[test]
fn outputs_of_the_wrong_length_are_refused() {
    type Kem = MlKem<2>;
    let (seed, error) = ([0; 64], Err(Error::Length));
    for [key, expanded, c] in [[799, 1631, 767], [801, 1633, 769], [0; 3]] {
        let [key, expanded, c] = &mut [key, expanded, c].map(|len| vec![0; len]);
        assert_eq!(Kem::generate(&seed, key), error);
        assert_eq!(Kem::generate_expanded(&seed, key, &mut [0; 1632]), error);
        assert_eq!(
            Kem::generate_expanded(&seed, &mut [0; 800], expanded),
            error
        );
        assert_eq!(
            Kem::encapsulate(&[0; 800], &[0; 32], c, &mut [0; 32]),
            error
        );
    }
}
