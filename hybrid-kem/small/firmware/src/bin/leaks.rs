//! Checks that no secret shows in an operation's instruction count, or on the stack after it.
//!
//! Each operation runs several times at the same addresses with different secrets. If the stack is
//! the same to the byte each time, it holds nothing derived from them, in any encoding.

#![no_std]
#![no_main]

use core::hint::black_box;

use hybrid_kem_small::{ChaCha20Poly1305, MlKem, sha3_256, sha256_compress, shake256};
use small_firmware::host;
use small_firmware::probe::{Trace, calibrate, trace};

small_firmware::program!(main);

const VARIANTS: u8 = 8;

/// What differed between the variants.
#[derive(Debug, PartialEq)]
struct Varies {
    instructions: bool,
    residue: bool,
}

const NOTHING: Varies = Varies {
    instructions: false,
    residue: false,
};

/// Traces `operation` once for each variant of the state that `prepare` sets up.
#[inline(never)]
fn compare<S>(state: &mut S, prepare: impl Fn(&mut S, u8), operation: impl Fn(&mut S)) -> Varies {
    let mut first: Option<Trace> = None;
    let mut varies = NOTHING;
    // A loop of unknown length is not unrolled, so every turn has the same frames.
    for variant in 0..black_box(VARIANTS) {
        prepare(state, variant);
        let this = trace(&mut || operation(black_box(state)));
        let first = first.get_or_insert(this);
        varies.instructions |= this.instructions != first.instructions;
        varies.residue |= this.residue != first.residue;
    }
    varies
}

fn main() {
    calibrate();
    controls();
    kem::<2>();
    kem::<3>();
    kem::<4>();
    let fill = |bytes: &mut [u8; 200], variant| bytes.fill(variant);
    let hashes = compare(&mut [0; 200], fill, |bytes| {
        let (output, input) = bytes.split_first_chunk_mut().unwrap();
        sha3_256(&[input], output);
        shake256(&[output], input);
    });
    assert_eq!(hashes, NOTHING, "hashes");
    let fill =
        |all: &mut ([u32; 8], [u8; 64]), variant: u8| *all = ([variant.into(); 8], [!variant; 64]);
    let sha256 = compare(&mut ([0; 8], [0; 64]), fill, |(state, block)| {
        sha256_compress(state, block)
    });
    assert!(!sha256.instructions, "sha256");
    aead();
    host::print(format_args!("variants {VARIANTS}\n"));
}

/// Deliberate leaks, which the comparison must notice.
fn controls() {
    let set = |secret: &mut u8, variant| *secret = variant;
    let branch = compare(&mut 0, set, |secret| {
        (0..*secret).for_each(|_| black_box(()))
    });
    assert!(branch.instructions);
    let copy = compare(&mut 0, set, |secret| _ = black_box(&[*secret]));
    assert!(copy.residue);
}

/// The key, the data and the tag.
type Record = ([u8; 32], [u8; 100], [u8; 16]);

#[inline(never)]
fn aead() {
    let record = &mut ([0; 32], [0; 100], [0; 16]);
    let fill = |record: &mut Record, variant| *record = ([variant; 32], [!variant; 100], [0; 16]);
    let seal = |(key, data, tag): &mut Record| {
        *tag = ChaCha20Poly1305::seal(key, &[0; 12], b"header", data).unwrap()
    };
    // The tag, which is public, may stay behind in the caller's frame.
    assert!(!compare(record, fill, seal).instructions, "seal");
    for damage in [0, 1] {
        let prepare = |record: &mut Record, variant| {
            fill(record, variant);
            seal(record);
            record.2[2 * usize::from(variant)] ^= damage;
        };
        let varies = compare(record, prepare, |(key, data, tag)| {
            let opened = ChaCha20Poly1305::open(key, &[0; 12], b"header", data, tag);
            assert_eq!(opened.is_ok(), damage == 0);
        });
        assert_eq!(varies, NOTHING, "open");
    }
}

struct Buffers<'a> {
    seed: [u8; 64],
    random: [u8; 32],
    secret: [u8; 32],
    key: &'a mut [u8],
    expanded: &'a mut [u8],
    c: &'a mut [u8],
}

#[inline(never)]
fn kem<const K: usize>() {
    let b = &mut Buffers {
        seed: [0; 64],
        random: [0; 32],
        secret: [0; 32],
        key: &mut [0; 1568][..MlKem::<K>::ENCAPSULATION_KEY_LEN],
        expanded: &mut [0; 3168][..MlKem::<K>::EXPANDED_KEY_LEN],
        c: &mut [0; 1568][..MlKem::<K>::CIPHERTEXT_LEN],
    };

    // The count of a key generation follows the matrix's seed, which is public.
    let new_seed = |b: &mut Buffers, variant| b.seed.fill(variant);
    let varies = compare(b, new_seed, |b| {
        MlKem::<K>::generate(&b.seed, b.key).unwrap()
    });
    assert!(!varies.residue, "generate, rank {K}");
    let varies = compare(b, new_seed, |b| {
        MlKem::<K>::generate_expanded(&b.seed, b.key, b.expanded).unwrap();
    });
    assert!(!varies.residue, "generate_expanded, rank {K}");

    let encapsulate = |b: &mut Buffers| {
        MlKem::<K>::encapsulate(b.key, &b.random, b.c, &mut b.secret).unwrap();
    };
    let varies = compare(b, |b, variant| b.random.fill(variant), encapsulate);
    assert_eq!(varies, NOTHING, "encapsulate, rank {K}");

    // Genuine ciphertexts, ones damaged in each part, and other secrets under the same matrix.
    let new_ciphertext = |b: &mut Buffers, variant| {
        b.random.fill(variant);
        encapsulate(b);
        match variant {
            0 | 1 => {}
            2 => b.c[0] ^= 1,
            3 => b.c[b.c.len() - 1] ^= 0x80,
            4 => b.c.fill(0),
            5 => b.c.fill(0xff),
            _ => {
                b.seed[32..].fill(variant + 1);
                b.c[400] ^= 4;
            }
        }
    };
    let varies = compare(b, new_ciphertext, |b| {
        MlKem::<K>::decapsulate(&b.seed, b.key, b.c, &mut b.secret).unwrap();
    });
    assert_eq!(varies, NOTHING, "decapsulate, rank {K}");
    let new_secret = |b: &mut Buffers, variant| {
        new_ciphertext(b, variant);
        if variant >= 6 {
            b.expanded[..384 * K].fill(variant);
        }
    };
    let varies = compare(b, new_secret, |b| {
        MlKem::<K>::decapsulate_expanded(b.expanded, b.c, &mut b.secret).unwrap();
    });
    assert_eq!(varies, NOTHING, "decapsulate_expanded, rank {K}");
}
