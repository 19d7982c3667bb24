//! Generates `hybrid-kem/small/src/rv32im/keccak.s`: Keccak-f\[1600\] for RV32I.
//!
//! The core has no rotation and no and-not. A rotation costs six instructions a lane whether or not its
//! bits are interleaved, so the lanes stay plain. Six of them are kept inverted between the rounds, which
//! leaves step χ one inversion a plane in place of five ("Keccak implementation overview", 2.2).

use std::array::from_fn;

use super::keccak::{rho, round_constants};

/// The low and the high word of a lane.
type Pair = [&'static str; 2];

/// The lanes, as x + 5y, that are kept inverted.
const INVERTED: [usize; 6] = [1, 2, 8, 12, 17, 20];

// a0 points to the round's input, and a1 to its output.
const B: [Pair; 5] = [
    ["a2", "a3"],
    ["a4", "a5"],
    ["a6", "a7"],
    ["s0", "s1"],
    ["s2", "s3"],
];
const D: [Pair; 5] = [
    ["s4", "s5"],
    ["s6", "s7"],
    ["s8", "s9"],
    ["s10", "s11"],
    ["t2", "ra"],
];
/// There are registers left to sum two columns' parities as their lanes are stored.
const SUMS: [Pair; 2] = [["t3", "t4"], ["t5", "t6"]];

// The frame: the second state, the saved registers, and the next round constant's address.
const SAVED_AT: usize = 200;
const CONSTANT_AT: usize = SAVED_AT + 4 * 13;
const FRAME_LEN: usize = CONSTANT_AT + 4;

#[derive(Default)]
struct Listing(String);

macro_rules! emit {
    ($listing:expr, $($line:tt)*) => {
        $listing.0 += &format!("    {}\n", format_args!($($line)*))
    };
}

fn at(x: usize, y: usize, half: usize) -> usize {
    8 * (x + 5 * y) + 4 * half
}

fn is_inverted(x: usize, y: usize) -> bool {
    INVERTED.contains(&(x + 5 * y))
}

/// Whether the D of a column comes out inverted, since its two parities may.
fn is_effect_inverted(x: usize) -> bool {
    let parity = |x: usize| (0..5).fold(false, |sum, y| sum ^ is_inverted(x % 5, y));
    parity(x + 4) ^ parity(x + 1)
}

/// One lane of step χ: the operation, and which of its three inputs is the inverted copy, if any.
type Choice = (&'static str, Option<usize>);

/// `and` gives !b & c from an inverted b and a plain c, and `or` its inverse from the opposite.
fn choose(inputs: [bool; 5], x: usize, copied: usize, wanted: bool) -> Option<Choice> {
    let copies = (0..3).filter(|i| (x + i) % 5 == copied).map(Some);
    [None].into_iter().chain(copies).find_map(|copy| {
        let [a, b, c] = from_fn(|i| inputs[(x + i) % 5] ^ (copy == Some(i)));
        (b != c && a ^ c == wanted).then_some((if c { "or" } else { "and" }, copy))
    })
}

impl Listing {
    fn comment(&mut self, text: &str) {
        self.0 += &format!("\n    # {text}\n");
    }

    fn saved_registers(&mut self, op: &str) {
        emit!(self, "{op} ra, {SAVED_AT}(sp)");
        for n in 0..12 {
            emit!(self, "{op} s{n}, {}(sp)", SAVED_AT + 4 + 4 * n);
        }
    }

    fn invert_lanes(&mut self) {
        self.comment("Invert six lanes");
        for at in INVERTED.iter().flat_map(|lane| [8 * lane, 8 * lane + 4]) {
            emit!(self, "lw a2, {at}(a0)");
            emit!(self, "not a2, a2");
            emit!(self, "sw a2, {at}(a0)");
        }
    }

    fn parity(&mut self, x: usize, sum: Pair) {
        for (half, sum) in sum.into_iter().enumerate() {
            emit!(self, "lw {sum}, {}(a0)", at(x, 0, half));
            for y in 1..5 {
                emit!(self, "lw t0, {}(a0)", at(x, y, half));
                emit!(self, "xor {sum}, {sum}, t0");
            }
        }
    }

    /// Rotates left by fewer than 32 places.
    fn rotate(&mut self, to: Pair, from: Pair, places: u32) {
        emit!(self, "srli t0, {}, {}", from[1], 32 - places);
        emit!(self, "srli t1, {}, {}", from[0], 32 - places);
        for (half, spill) in ["t0", "t1"].into_iter().enumerate() {
            emit!(self, "slli {}, {}, {places}", to[half], from[half]);
            emit!(self, "or {0}, {0}, {spill}", to[half]);
        }
    }

    fn theta(&mut self) {
        self.comment("Theta: D[x] = C[x - 1] ^ (C[x + 1] <<< 1)");
        let c = [SUMS[0], SUMS[1], B[0], B[1], B[2]];
        (2..5).for_each(|x| self.parity(x, c[x]));
        for (x, d) in D.into_iter().enumerate() {
            self.rotate(d, c[(x + 1) % 5], 1);
            for (d, left) in d.into_iter().zip(c[(x + 4) % 5]) {
                emit!(self, "xor {d}, {d}, {left}");
            }
        }
    }

    /// Steps ρ and π for one plane of the result. Returns which of its lanes are inverted.
    fn gather(&mut self, y: usize) -> [bool; 5] {
        self.comment(&format!("Plane {y}"));
        from_fn(|x| {
            let column = (x + 3 * y) % 5;
            let offset = rho((column, x));
            for (half, effect) in D[column].into_iter().enumerate() {
                // A rotation by 32 is a choice of registers.
                let word = B[x][half ^ (offset / 32) as usize];
                emit!(self, "lw {word}, {}(a0)", at(column, x, half));
                emit!(self, "xor {word}, {word}, {effect}");
            }
            if offset > 0 {
                self.rotate(B[x], B[x], offset % 32);
            }
            is_inverted(column, x) ^ is_effect_inverted(column)
        })
    }

    /// Steps χ and ι.
    fn scatter(&mut self, y: usize, inputs: [bool; 5]) {
        let plan = |copied| {
            let choices = (0..5).map(|x| choose(inputs, x, copied, is_inverted(x, y)));
            Some((copied, choices.collect::<Option<Vec<_>>>()?))
        };
        let (copied, choices) = (0..5).find_map(plan).expect("one inversion is enough");
        for half in 0..2 {
            emit!(self, "not t1, {}", B[copied][half]);
            for (x, &(op, copy)) in choices.iter().enumerate() {
                let [a, b, c] = from_fn(|i| {
                    if copy == Some(i) {
                        "t1"
                    } else {
                        B[(x + i) % 5][half]
                    }
                });
                let sum = SUMS.get(x).map(|it| it[half]);
                let lane = sum.filter(|_| y == 0).unwrap_or("t0");
                emit!(self, "{op} {lane}, {b}, {c}");
                emit!(self, "xor {lane}, {lane}, {a}");
                if (x, y) == (0, 0) {
                    emit!(self, "lw t0, {CONSTANT_AT}(sp)");
                    emit!(self, "lw t0, {}(t0)", 4 * half);
                    emit!(self, "xor {lane}, {lane}, t0");
                }
                emit!(self, "sw {lane}, {}(a1)", at(x, y, half));
                if let Some(sum) = sum.filter(|_| y > 0) {
                    emit!(self, "xor {sum}, {sum}, t0");
                }
            }
        }
    }

    fn constants(&mut self) {
        self.0 += "\n    .section .rodata.pqlink_keccak_constants, \"a\", @progbits\n";
        self.0 += "    .p2align 2\n.Lkeccak_constants:\n";
        for constant in round_constants() {
            emit!(self, ".quad {constant:#018x}");
        }
    }
}

pub(super) fn listing() -> String {
    const NAME: &str = "pqlink_keccak_permute";
    let mut out = Listing::default();
    out.0 +=
        "# Generated by tools/xtask/src/small/keccak_rv32.rs, which explains it. Do not edit.\n\n";
    emit!(out, ".section .text.{NAME}, \"ax\", @progbits");
    emit!(out, ".p2align 2");
    emit!(out, ".global {NAME}");
    emit!(out, ".hidden {NAME}");
    emit!(out, ".type {NAME}, @function");
    out.0 += &format!(
        "# a0: the state. Rounds alternate between it and a second state in the frame.\n{NAME}:\n"
    );
    emit!(out, "addi sp, sp, -{FRAME_LEN}");
    out.saved_registers("sw");
    out.invert_lanes();
    (0..2).for_each(|x| out.parity(x, SUMS[x]));
    emit!(out, "mv a1, sp");
    emit!(out, "lla a3, .Lkeccak_constants");
    out.0 += ".Lkeccak_round:\n";
    emit!(out, "sw a3, {CONSTANT_AT}(sp)");
    out.theta();
    for y in 0..5 {
        let inputs = out.gather(y);
        out.scatter(y, inputs);
    }
    out.comment("Exchange the states");
    for line in ["mv a2, a0", "mv a0, a1", "mv a1, a2"] {
        emit!(out, "{line}");
    }
    emit!(out, "lw a3, {CONSTANT_AT}(sp)");
    emit!(out, "addi a3, a3, 8");
    emit!(out, "lla a2, .Lkeccak_constants + 8 * 24");
    emit!(out, "bne a3, a2, .Lkeccak_round");
    out.invert_lanes();
    out.saved_registers("lw");
    emit!(out, "addi sp, sp, {FRAME_LEN}");
    emit!(out, "ret");
    emit!(out, ".size {NAME}, . - {NAME}");
    out.constants();
    out.0
}
