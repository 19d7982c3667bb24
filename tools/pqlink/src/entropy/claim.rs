//! An assessed entropy as the firmware's `trng_pool::Claim`.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trng_pool::health::Test;
use trng_pool::{Claim, Format};

use super::capture::BitOrder;

const TESTS: [(Test, &str); 2] = [
    (Test::RepetitionCount, "repetition_count"),
    (Test::AdaptiveProportion, "adaptive_proportion"),
];

/// The highest claim that `entropy` supports, for samples laid out as in the capture.
pub(super) fn derive(entropy: f64, bits: u8, packed: Option<BitOrder>) -> Result<Claim> {
    let format = match (bits, packed) {
        (1, Some(BitOrder::Msb)) => Format::PackedMsbFirst,
        (1, Some(BitOrder::Lsb)) => Format::PackedLsbFirst,
        _ => Format::Samples(bits),
    };
    // The nudge keeps a claim typed as 1.001 from rounding down to 1.000.
    Claim::new(format, (entropy * 1000.0 + 1e-9) as u16).with_context(|| {
        format!("{entropy:.6} bits a sample is too little to use; sample more slowly")
    })
}

/// Rust to paste into firmware, with the cutoffs that the compiler will derive from it.
pub(super) fn code(claim: &Claim) -> String {
    let millibits = claim.millibits();
    let value = match claim.format() {
        Format::PackedMsbFirst => format!("trng_pool::Claim::packed_bits({millibits})"),
        Format::Samples(bits) => format!("trng_pool::Claim::samples({bits}, {millibits})"),
        other => format!(
            "match trng_pool::Claim::new(trng_pool::Format::{other:?}, {millibits}) {{\n    \
             Ok(claim) => claim,\n    Err(_) => panic!(),\n}}"
        ),
    };
    let mut code = format!(
        "// {:.3} bits of min-entropy a sample; windows of {} samples.\n",
        f64::from(millibits) / 1000.0,
        claim.window()
    );
    for (test, key) in TESTS {
        if let Some(cutoff) = claim.cutoff(test) {
            code += &format!(
                "// The {} cutoffs: {} intermittent, {} permanent.\n",
                key.replace('_', "-"),
                cutoff.intermittent,
                cutoff.permanent
            );
        }
    }
    if claim.format() == Format::Samples(1) {
        code += &format!("// For eight samples a byte, use Claim::packed_bits({millibits}).\n");
    }
    code + &format!("const CLAIM: trng_pool::Claim = {value};\n")
}

pub(super) fn json(claim: &Claim) -> Value {
    let mut json = json!({
        "millibits": claim.millibits(),
        "window": claim.window(),
        "rust": code(claim),
    });
    for (test, key) in TESTS {
        json[key] = json!(claim.cutoff(test).map(|cutoff| json!({
            "intermittent": cutoff.intermittent,
            "permanent": cutoff.permanent,
        })));
    }
    json
}
