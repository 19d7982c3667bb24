//! Keccak-f\[1600\] (FIPS 202, section 3).

/// Rounds alternate between two copies, so step π moves nothing; 24 of them end in `state`.
#[inline(never)]
pub(crate) fn permute(state: &mut [u64; 25]) {
    let (mut from, mut to) = (state, &mut [0; 25]);
    for constant in &ROUND_CONSTANTS {
        round(from, to);
        to[0] ^= constant;
        core::mem::swap(&mut from, &mut to);
    }
}

/// An array of `$body` for `$i` from 0 to 4. Unlike a loop, it has constant indices and rotations
/// even when optimising for size.
macro_rules! five {
    ($i:ident => $body:expr) => {
        five!($i => $body; 0 1 2 3 4)
    };
    ($i:ident => $body:expr; $($n:literal)*) => {
        [$({
            const $i: usize = $n;
            $body
        }),*]
    };
}

/// Steps θ, ρ, π and χ, one plane of the result at a time.
#[inline(always)]
fn round(a: &[u64; 25], out: &mut [u64; 25]) {
    let c = five!(X => a[X] ^ a[X + 5] ^ a[X + 10] ^ a[X + 15] ^ a[X + 20]);
    let d = five!(X => c[const { (X + 4) % 5 }] ^ c[const { (X + 1) % 5 }].rotate_left(1));
    // Loading each lane again is cheaper than the spills that come from keeping 25 of them.
    let a = core::hint::black_box(a);
    five!(Y => {
        let b = five!(X => {
            const COLUMN: usize = (X + 3 * Y) % 5;
            (a[COLUMN + 5 * X] ^ d[COLUMN]).rotate_left(const { RHO[COLUMN + 5 * X] })
        });
        five!(X => out[X + 5 * Y] = b[X] ^ (!b[const { (X + 1) % 5 }] & b[const { (X + 2) % 5 }]));
    });
}

/// The offsets of step ρ (Algorithm 2).
const RHO: [u32; 25] = {
    let mut offsets = [0; 25];
    let (mut x, mut y, mut t) = (1, 0, 0);
    while t < 24 {
        offsets[x + 5 * y] = (t + 1) * (t + 2) / 2 % 64;
        (x, y, t) = (y, (2 * x + 3 * y) % 5, t + 1);
    }
    offsets
};

/// The constants of step ι, from the shift register of Algorithms 5 and 6.
const ROUND_CONSTANTS: [u64; 24] = {
    let mut constants = [0; 24];
    let mut register = 1u8;
    let mut t = 0;
    while t < 24 * 7 {
        constants[t / 7] |= (register as u64 & 1) << ((1 << (t % 7)) - 1);
        register = (register << 1) ^ ((register >> 7) * 0x71);
        t += 1;
    }
    constants
};
