//! Figures from what the running images report.

use std::time::Duration;

use anyhow::{Context, Result};

use super::Carrier;
use super::example::STM32F407;
use super::session::Report;
use super::sleeper;
use crate::figures::Figures;
use crate::{cross, qemu, shell};

/// More than any record takes, and less than any KEM operation.
const KEM_THRESHOLD: u32 = 150_000;

/// The `firmware` group.
pub(crate) fn figures() -> Result<Figures> {
    let mut figures = microcontrollers()?;
    figures.extend(crate::zynq::figures()?);
    figures.extend(crate::c::figures()?);
    Ok(figures)
}

pub(super) fn microcontrollers() -> Result<Figures> {
    let mut figures = plain_sensor("stm32")?;
    figures.extend(message_sensor()?);
    let sleeper = sleeper::live(cross::RISCV32, false)?;
    figures.extend(measure_with_record("riscv32", &sleeper)?);
    figures.insert("pool_32_instructions".into(), pool_cost()?);
    Ok(figures)
}

/// The whole-device rows of the `small` group, both on the Cortex-M4.
pub(crate) fn devices() -> Result<Figures> {
    let psk = plain_sensor("psk")?;
    let fleet = sleeper::live(cross::CORTEX_M4, false)?;
    let fleet = measure("fleet", &fleet)?;
    let rows = [
        ("psk_device_ram", psk["psk_ram"]),
        ("psk_device_flash", psk["psk_flash"]),
        (
            "psk_handshake_instructions",
            psk["psk_handshake_instructions"],
        ),
        ("fleet_device_ram", fleet["fleet_ram"]),
        ("fleet_device_flash", fleet["fleet_flash"]),
    ];
    Ok(rows.map(|(key, value)| (key.into(), value)).into())
}

/// The `device` group.
pub(crate) fn device() -> Result<Figures> {
    let mut figures = whole_device()?;
    figures.extend(crate::small::lean_stacks()?);
    let test = "test --locked --workspace --test device a_tenth_lost -- --nocapture";
    let output = shell::output(&mut shell::cargo(test))?;
    let json = output.lines().find(|line| line.starts_with('{'));
    figures.extend(serde_json::from_str::<Figures>(
        json.context("the test printed no figure")?,
    )?);
    Ok(figures)
}

/// The ESP32-C3's application on the Cortex-M4, from its provisioning to an update.
pub(super) fn whole_device() -> Result<Figures> {
    let reports = sleeper::live(cross::CORTEX_M4, false)?;
    let mut figures = measure("device", &reports)?;
    // The least is that of a wake with a session, since the others begin with a handshake.
    let wake = least(&reports, &["seeded"], "sealed", 0)?;
    figures.insert("wake_instructions".into(), wake);
    Ok(figures)
}

/// The psk sensor with messages, for the `messages` group too.
pub(crate) fn message_sensor() -> Result<Figures> {
    let reports = super::stream_rekey_and_reset(Carrier::Messages, false)?;
    measure("sensor", &reports)
}

fn plain_sensor(prefix: &str) -> Result<Figures> {
    let reports = super::stream_rekey_and_reset(Carrier::PlainRecords, false)?;
    measure_with_record(prefix, &reports)
}

/// For an image that also sends a plain record.
fn measure_with_record(prefix: &str, reports: &[Report]) -> Result<Figures> {
    let mut figures = measure(prefix, reports)?;
    let record = least(reports, &["sampled"], "sent", 0)?;
    let both = figures[&format!("{prefix}_handshake_instructions")] + record;
    figures.insert(format!("{prefix}_cipher_instructions"), record);
    figures.insert(format!("{prefix}_both_instructions"), both);
    Ok(figures)
}

fn measure(prefix: &str, reports: &[Report]) -> Result<Figures> {
    let stated = |what| {
        let report = reports.iter().find(|report| report.what == what);
        let number = report.and_then(|report| report.detail.parse::<f64>().ok());
        number.with_context(|| format!("the image did not report its {what}"))
    };
    let most = |field: fn(&Report) -> u32| f64::from(reports.iter().map(field).max().unwrap_or(0));
    // Retained RAM lies outside the image's sections, and only a sleeper has any.
    let retained = stated("retained-ram").unwrap_or(0.0);
    let (fixed, stack) = (stated("static-ram")? + retained, most(|it| it.stack));
    let handshake = least(reports, &["seeded"], "up", 0)?;
    let rekey = least(reports, &["up", "resumed"], "rekeyed", KEM_THRESHOLD)?;
    let rows = [
        ("static_ram", fixed),
        ("stack", stack),
        ("ram", fixed + stack),
        ("flash", stated("flash")?),
        ("handshake_instructions", handshake),
        ("kem_instructions", rekey),
        ("longest_call_instructions", most(|it| it.longest_call)),
    ];
    let named = rows.map(|(key, value)| (format!("{prefix}_{key}"), value));
    Ok(named.into())
}

/// The fewest instructions from one of `starts` to `end` within one boot, counting only the gaps
/// between reports that are longer than `threshold`. A slow host adds resends, never fewer.
fn least(reports: &[Report], starts: &[&str], end: &str, threshold: u32) -> Result<f64> {
    let (mut sum, mut sums) = (None, Vec::new());
    for (before, report) in reports.iter().zip(reports.iter().skip(1)) {
        let gap = report.instructions.checked_sub(before.instructions);
        sum = (sum.zip(gap)).map(|(sum, gap)| if gap > threshold { sum + gap } else { sum });
        if report.what == end {
            sums.extend(sum.take());
        } else if starts.contains(&report.what.as_str()) {
            sum = Some(0);
        }
    }
    let least = sums.into_iter().min().map(f64::from);
    least.with_context(|| format!("no `{end}` after {starts:?}"))
}

fn pool_cost() -> Result<f64> {
    let image = STM32F407.emulated(cross::CORTEX_M4, "pool-cost")?;
    let mut machine = qemu::machine(cross::CORTEX_M4, &image)?;
    let output = qemu::output(&mut machine, Duration::from_secs(120))?;
    let reports: Vec<_> = output.lines().filter_map(Report::parse).collect();
    let [seeded, drawn] = &reports[..] else {
        anyhow::bail!("pool-cost printed:\n{output}");
    };
    Ok(f64::from(drawn.instructions - seeded.instructions))
}
