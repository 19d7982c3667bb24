//! Generates `hybrid-kem/small/src/armv7em/keccak.s`: Keccak-f\[1600\] for ARMv7E-M.
//!
//! A lane is two words, its even bits and its odd bits, so that a 64-bit rotation is two 32-bit
//! ones. Even those are never performed. Each word carries a *lag*, the left rotation that it still
//! owes, and the instruction that combines two words settles the difference in its free shifted
//! operand. The lags are the same after every round, so a single round serves as the loop's body.

use std::array::from_fn;

/// A word of a lane or of a column's parity: x, then 0 for the even bits or 1 for the odd.
type Half = (usize, usize);

/// The state is ten rows, each one half of the five lanes of plane y, stored and computed in this
/// order of (y, half). Neighbours need at most two different words of D, which saves reloading.
#[rustfmt::skip]
const ROWS: [(usize, usize); 10] =
    [(1, 1), (4, 0), (2, 1), (3, 0), (0, 0), (2, 0), (3, 1), (0, 1), (1, 0), (4, 1)];

/// All registers but r0, which points to the round's input, and r1, to its output.
const REGISTERS: [u8; 12] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14];

// The frame: the ten words of D, the next round constant's address, and the second state.
const CONSTANT_AT: usize = 40;
const STATE_AT: usize = 44;
const FRAME_LEN: usize = STATE_AT + 200;

/// The offset of step ρ for lane (x, y) (FIPS 202, Algorithm 2).
pub(super) fn rho(lane: (usize, usize)) -> u32 {
    std::iter::successors(Some((1, 0)), |&(x, y)| Some((y, (2 * x + 3 * y) % 5)))
        .zip(1..=24)
        .find(|&(at, _)| at == lane)
        .map_or(0, |(_, t)| t * (t + 1) / 2 % 64)
}

/// The constants of step ι (FIPS 202, Algorithms 5 and 6).
pub(super) fn round_constants() -> [u64; 24] {
    let mut register = 1u8;
    from_fn(|_| {
        let mut constant = 0;
        for bit in [0, 1, 3, 7, 15, 31, 63] {
            constant |= u64::from(register & 1) << bit;
            register = (register << 1) ^ ((register >> 7) * 0x71);
        }
        constant
    })
}

/// Where steps ρ and π take a word from: the column and half, in plane x, and the rotation.
fn source((x, half): Half, y: usize) -> (Half, u32) {
    let column = (x + 3 * y) % 5;
    let offset = rho((column, x));
    // An odd offset exchanges the halves, and odd bits that become even move one place further.
    let rotation = (offset + 1 - half as u32) / 2;
    ((column, half ^ (offset as usize % 2)), rotation)
}

/// A word of the state inherits the lag of the D that was added to it, plus its rotation.
fn lag(word: Half, y: usize) -> u32 {
    let (column, rotation) = source(word, y);
    d_lag(column) + rotation
}

/// D inherits the lag of the parity on its left, which is that of plane 0. Column 0 is rotated
/// outright to break the circle.
fn d_lag((x, half): Half) -> u32 {
    if x == 0 { 0 } else { lag((x - 1, half), 0) }
}

fn address((x, half): Half, y: usize) -> usize {
    let row = ROWS.iter().position(|&row| row == (y, half));
    20 * row.expect("every row is listed") + 4 * x
}

/// A register and the lag of the word in it.
#[derive(Clone, Copy)]
struct Word(u8, u32);

#[derive(Default)]
struct Listing(String);

macro_rules! emit {
    ($listing:expr, $($line:tt)*) => {
        $listing.0 += &format!("    {}\n", format_args!($($line)*))
    };
}

impl Listing {
    fn comment(&mut self, text: &str) {
        self.0 += &format!("\n    @ {text}\n");
    }

    /// `to = a op b`, with the lag of `a`.
    fn combine(&mut self, op: &str, to: u8, a: Word, b: Word) -> Word {
        match a.1.wrapping_sub(b.1) % 32 {
            0 => emit!(self, "{op} r{to}, r{}, r{}", a.0, b.0),
            n => emit!(self, "{op} r{to}, r{}, r{}, ror #{n}", a.0, b.0),
        }
        Word(to, a.1)
    }

    /// Leaves the parity C of each column in the first ten registers.
    fn parities(&mut self) -> [[Word; 2]; 5] {
        self.comment("Theta: the parities C");
        emit!(self, "ldm r0, {{r2-r11}}");
        let mut c = [[Word(0, 0); 2]; 5];
        for index in 0..50 {
            let (x, (y, half)) = (index % 5, ROWS[index / 5]);
            if index < 10 {
                c[x][half] = Word(REGISTERS[index], lag((x, half), y));
                continue;
            }
            if index % 2 == 0 {
                emit!(self, "ldrd r12, r14, [r0, #{}]", 4 * index);
            }
            let (sum, word) = (c[x][half], Word([12, 14][index % 2], lag((x, half), y)));
            let (a, b) = if y == 0 { (word, sum) } else { (sum, word) };
            c[x][half] = self.combine("eor", sum.0, a, b);
        }
        c
    }

    /// Computes D and saves it in the frame. Returns the register of each word.
    fn effects(&mut self, c: [[Word; 2]; 5]) -> [[u8; 2]; 5] {
        self.comment("Theta: D[x] = C[x - 1] ^ (C[x + 1] <<< 1)");
        let mut d = [[0; 2]; 5];
        // In this order each step is the last to need its left operand, but for the first.
        for step in 0..10 {
            let (x, half) = (2 * step % 5, step % 2);
            let (left, right) = (c[(x + 4) % 5][half], c[(x + 1) % 5][1 - half]);
            let to = if step == 0 { 12 } else { left.0 };
            self.combine("eor", to, left, Word(right.0, right.1 + 1 - half as u32));
            match d_lag((x, half)).wrapping_sub(left.1) % 32 {
                0 => {}
                n => emit!(self, "ror r{to}, r{to}, #{n}"),
            }
            d[x][half] = to;
        }
        emit!(self, "stm sp, {}", list(d.as_flattened()));
        d
    }

    /// The rest of the round. Five registers hold one half of each D; the other seven compute.
    fn rows(&mut self, d: [[u8; 2]; 5]) {
        let mut held = [0; 5];
        for x in 0..5 {
            let ((column, half), _) = source((x, ROWS[0].1), ROWS[0].0);
            held[column] = half;
        }
        let holders: [u8; 5] = from_fn(|x| d[x][held[x]]);
        let free: Vec<u8> = REGISTERS
            .into_iter()
            .filter(|r| !holders.contains(r))
            .collect();
        // Chosen so that χ can overwrite its inputs and still end in the order that `stm` stores.
        let inputs = [3, 4, 5, 6, 2].map(|i| free[i]);
        let outputs = &free[..5];

        for (y, half) in ROWS {
            self.comment(&format!("Plane {y}, {} bits", ["even", "odd"][half]));
            let sources: [_; 5] = from_fn(|x| source((x, half), y));
            for (x, &((column, half), _)) in sources.iter().enumerate() {
                if held[column] != half {
                    held[column] = half;
                    let slot = d.as_flattened().iter().filter(|&&r| r < d[column][half]);
                    emit!(
                        self,
                        "ldr r{}, [sp, #{}]",
                        holders[column],
                        4 * slot.count()
                    );
                }
                emit!(
                    self,
                    "ldr r{}, [r0, #{}]",
                    inputs[x],
                    address((column, half), x)
                );
            }
            let b: [Word; 5] = from_fn(|x| {
                let (from, rotation) = sources[x];
                let effect = Word(holders[from.0], d_lag(from));
                let sum = self.combine("eor", inputs[x], effect, Word(inputs[x], lag(from, x)));
                Word(sum.0, sum.1 + rotation)
            });
            for x in [0, 1, 4, 3, 2] {
                let masked = self.combine("bic", outputs[x], b[(x + 2) % 5], b[(x + 1) % 5]);
                self.combine("eor", outputs[x], b[x], masked);
            }
            if y == 0 {
                self.iota(half, outputs[0], [free[5], free[6]]);
            }
            emit!(self, "stm r1!, {}", list(outputs));
        }
    }

    /// Lane (0, 0) never lags. The odd half comes second, and sets the flags that end the loop.
    fn iota(&mut self, half: usize, lane: u8, [pointer, word]: [u8; 2]) {
        emit!(self, "ldr r{pointer}, [sp, #{CONSTANT_AT}]");
        if half == 0 {
            emit!(self, "ldr r{word}, [r{pointer}, #4]");
        } else {
            emit!(self, "ldr r{word}, [r{pointer}, #8]!");
            emit!(self, "str r{pointer}, [sp, #{CONSTANT_AT}]");
        }
        emit!(self, "eor r{lane}, r{lane}, r{word}");
        if half == 1 {
            emit!(self, "adr.w r{word}, .Lkeccak_constants + 4 * 47");
            emit!(self, "cmp r{pointer}, r{word}");
        }
    }

    /// The constants of step ι, even half first.
    fn constants(&mut self) {
        self.0 += "\n    .p2align 2\n.Lkeccak_constants:\n";
        for constant in round_constants() {
            let mut halves = [0u32; 2];
            for bit in 0..64 {
                halves[bit % 2] |= ((constant >> bit & 1) as u32) << (bit / 2);
            }
            emit!(self, ".word {:#010x}, {:#010x}", halves[0], halves[1]);
        }
    }

    fn lane_table(&mut self) {
        self.0 += "\n@ For each lane: where its even and odd words are, and the right rotations that settle them.\n";
        emit!(
            self,
            ".section .rodata.pqlink_keccak_lanes, \"a\", %progbits"
        );
        self.0 += ".Lkeccak_lanes:\n";
        for (x, y) in (0..25).map(|lane| (lane % 5, lane / 5)) {
            let [a, b] = [0, 1].map(|half| address((x, half), y));
            let [c, d] = [0, 1].map(|half| lag((x, half), y).wrapping_neg() % 32);
            emit!(self, ".byte {a}, {b}, {c}, {d}");
        }
    }
}

fn list(registers: &[u8]) -> String {
    let mut sorted = registers.to_vec();
    sorted.sort();
    let names: Vec<_> = sorted.iter().map(|r| format!("r{r}")).collect();
    format!("{{{}}}", names.join(", "))
}

pub(super) fn listing() -> String {
    let mut out = Listing::default();
    out.0 += "@ Generated by tools/xtask/src/small/keccak.rs, which explains it. Do not edit.\n\n";
    out.0 += "@ r0: the state. Rounds alternate between it and a second state in the frame.\n";
    out.0 += "pqlink_function pqlink_keccak_permute\n";
    emit!(out, "push {{r4-r11, lr}}");
    emit!(out, "sub sp, #{FRAME_LEN}");
    emit!(out, "adr.w r1, .Lkeccak_constants - 4");
    emit!(out, "str r1, [sp, #{CONSTANT_AT}]");
    emit!(out, "add r1, sp, #{STATE_AT}");
    out.0 += ".Lkeccak_round:";
    let c = out.parities();
    let d = out.effects(c);
    out.rows(d);
    out.comment("Exchange the states");
    emit!(out, "sub r2, r1, #200");
    emit!(out, "mov r1, r0");
    emit!(out, "mov r0, r2");
    emit!(out, "bne .Lkeccak_round");
    emit!(out, "add sp, #{FRAME_LEN}");
    emit!(out, "pop {{r4-r11, pc}}");
    out.constants();
    out.0 += "pqlink_end pqlink_keccak_permute\n";
    out.lane_table();
    out.0
}
