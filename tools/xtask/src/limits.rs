//! The most memory and instructions that the firmware images may take before a check fails.
//!
//! `docs/measurements.md` gives the measured figures and their method.

use anyhow::{Context, Result, ensure};

use crate::figures::Figures;

/// A figure's key, and its greatest allowed value.
pub(crate) type Limit = (&'static str, u32);

pub(crate) const MICROCONTROLLERS: &[Limit] = &[
    // The RAM that the STM32 paper's device takes.
    ("stm32_ram", 9_376),
    ("stm32_flash", 59_392),
    // The same sensor with messages.
    ("sensor_ram", 10_752),
    ("sensor_flash", 73_728),
    ("riscv32_ram", 32_768),
    ("riscv32_flash", 229_376),
    ("pool_32_instructions", 12_000),
];

pub(crate) const DEVICE: &[Limit] = &[("device_ram", 32_768), ("wake_instructions", 250_000)];

pub(crate) const CORTEX_A53: &[Limit] = &[
    ("a53_ram", 190_000),
    ("a53_flash", 380_000),
    ("a53_seal_instructions_per_byte", 20),
];

pub(crate) const TLS: &[Limit] = &[
    ("dtls_cert_ram", 24_576),
    ("dtls_cert_flash", 73_728),
    ("dtls_psk_ram", 12_288),
    ("dtls_psk_flash", 49_152),
];

pub(crate) const C_LIBRARY: &[Limit] = &[
    ("c_flash", 113_000),
    ("c_stack", 4_864),
    ("c_messages_flash", 146_000),
    ("c_messages_stack", 5_888),
];

/// Prints each limited figure, and fails if any is missing or over its limit.
pub(crate) fn check(figures: &Figures, limits: &[Limit]) -> Result<()> {
    let mut over = Vec::new();
    for &(key, limit) in limits {
        let value = figures.get(key);
        let value = *value.with_context(|| format!("{key} was not measured"))?;
        eprintln!("{key}: {value} of {limit}");
        over.extend((value > limit.into()).then_some(key));
    }
    ensure!(over.is_empty(), "over the limit: {}", over.join(", "));
    Ok(())
}
