//! Telling memory that was never written from a key.

use subtle::{Choice, ConstantTimeEq};

/// Whether the key is all zeros, or has eight 0xFF bytes in a row, as flash has that was erased and
/// then written only in part or not at all. A random 64-byte seed is taken for blank once in 2⁵⁸ times.
///
/// The time taken depends only on the length.
pub fn is_blank(key: &[u8]) -> bool {
    let (mut any, mut last_eight, mut erased) = (0, 0_u64, Choice::from(0));
    for &byte in key {
        any |= byte;
        last_eight = last_eight << 8 | u64::from(byte);
        erased |= last_eight.ct_eq(&u64::MAX);
    }
    (erased | any.ct_eq(&0)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeros_are_blank_throughout_and_erased_flash_from_eight_bytes_on() {
        for (fill, blank_from) in [(0, 64), (0xff, 8)] {
            for start in 0..=64 {
                for end in start..=64 {
                    let mut seed = [7; 64];
                    seed[start..end].fill(fill);
                    assert_eq!(is_blank(&seed), end - start >= blank_from, "{start}..{end}");
                }
            }
        }
    }
}
