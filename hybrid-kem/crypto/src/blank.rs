//! Telling memory that was never written from a key.

use subtle::{Choice, ConstantTimeEq};

/// Whether eight bytes in a row are all zero or all 0xFF, as in memory that was erased, never
/// written, or written only in part. A random 64-byte seed is taken for blank once in 2⁵⁷ times.
///
/// The time taken depends only on the length.
pub fn is_blank(key: &[u8]) -> bool {
    let (mut window, mut found) = (0x5555_5555_5555_5555_u64, Choice::from(0));
    for &byte in key {
        window = window << 8 | u64::from(byte);
        // Only these two patterns are unchanged by a rotation of one bit.
        found |= window.ct_eq(&window.rotate_left(1));
    }
    found.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_blank_from_eight_bytes_on_wherever_it_lies() {
        for erased in [0, 0xff] {
            for start in 0..=64 {
                for end in start..=64 {
                    let mut seed = [7; 64];
                    seed[start..end].fill(erased);
                    assert_eq!(is_blank(&seed), end - start >= 8, "{start}..{end}");
                }
            }
        }
        assert!(!is_blank(&[0, 0, 0, 0, 0, 0, 0, 0xff, 0]));
    }
}
