//! The microcontroller examples: their builds, their runs in QEMU against `pqlink`, their figures.

mod example;
mod figures;
mod portable;
mod session;

use anyhow::{Result, ensure};

use self::example::{ESP32C3, Example, STM32F407};
pub(crate) use self::example::{asks_the_host, target_dir};
pub(crate) use self::figures::{devices, figures, message_sensor};
pub(crate) use self::portable::{check_adapters, check_no_panic, check_portable};
use self::session::{Session, Transcript};
use crate::{cross, limits, shell};

/// Both applications in the emulator, and their memory against its limits.
pub(crate) fn check() -> Result<()> {
    shell::run(&mut shell::cargo(
        "fmt --check --manifest-path examples/emulator/Cargo.toml",
    ))?;
    for example in [STM32F407, ESP32C3] {
        example.check_missing_key()?;
        example.lint_emulated()?;
    }
    limits::check(&figures::microcontrollers()?, limits::MICROCONTROLLERS)
}

/// Lints and links the images for the real boards, which nothing here can run.
pub(crate) fn check_boards() -> Result<()> {
    [STM32F407, ESP32C3]
        .iter()
        .try_for_each(Example::link_for_board)
}

pub(crate) fn show_stm32f407() -> Result<()> {
    stream_rekey_and_reset(Carrier::Messages, true).map(drop)
}

pub(crate) fn show_esp32c3() -> Result<()> {
    sleep_and_resume(cross::RISCV32, true).map(drop)
}

/// How the STM32 application sends its readings.
#[derive(Clone, Copy)]
enum Carrier {
    Messages,
    PlainRecords,
}

/// The STM32 application dials, sends, and rekeys when its policy says so. It is then reset without
/// warning, and must do it all again with a gateway that still holds the old session.
fn stream_rekey_and_reset(carrier: Carrier, show: bool) -> Result<Transcript> {
    let (program, exchange): (_, &[_]) = match carrier {
        Carrier::Messages => ("qemu", &["sent", "delivered", "received"]),
        Carrier::PlainRecords => ("plain", &["sent", "received"]),
    };
    let mut session = Session::start(&STM32F407, cross::CORTEX_M4, program, show)?;
    for boot in 0..2 {
        if boot > 0 {
            session.reset()?;
        }
        for change in [&["seeded", "up"][..], &["rekeyed"]] {
            session.expect(change)?;
            session.expect(exchange)?;
        }
    }
    session.expect_gateway("up under psk-mlkem512-chacha", 2)?;
    session.expect_gateway("rekeyed to epoch 1", 2)?;
    session.finish()
}

/// The ESP32-C3 application dials once with its credential. From then on its session must outlive
/// every sleep, and its policy must too, or the volume of several wakes would cause no rekey. Each
/// wake delivers a message and refills the pool from `pqlink entropy serve`.
fn sleep_and_resume(target: &str, show: bool) -> Result<Transcript> {
    let mut session = Session::start(&ESP32C3, target, "qemu", show)?;
    session.expect(&["sent", "up", "delivered", "suspended", "resumed", "rekeyed"])?;
    for _ in 0..3 {
        session.expect(&["resumed", "sent", "delivered", "suspended"])?;
    }
    session.expect_gateway("up under fleet-mlkem512-chacha", 1)?;
    session.expect_gateway("rekeyed to epoch 1", 1)?;
    let transcript = session.finish()?;
    let count = |what| transcript.iter().filter(|line| line.what == what).count();
    let (handshakes, refills) = (count("up"), count("refilled"));
    ensure!(refills >= 4, "four wakes made {refills} refills");
    ensure!(count("received") >= 4, "the readings did not come back");
    ensure!(handshakes == 1, "the device dialled {handshakes} times");
    Ok(transcript)
}
