//! The microcontroller examples: their builds, their runs in QEMU against `pqlink`, their figures.

mod example;
mod figures;
mod portable;
mod session;
mod sleeper;

use anyhow::Result;

use self::example::{ESP32C3, Example};
pub(crate) use self::example::{FLEET_KEYS, STM32F407, asks_the_host, target_dir};
pub(crate) use self::figures::{device, devices, figures, message_sensor};
pub(crate) use self::portable::{check_adapters, check_no_panic, check_portable};
use self::session::{Session, Transcript};
pub(crate) use self::sleeper::GATEWAY;
use crate::{cross, limits, shell};

/// Both applications in the emulator, and their memory against its limits.
pub(crate) fn check() -> Result<()> {
    shell::run(&mut shell::cargo(
        "fmt --check --manifest-path examples/emulator/Cargo.toml",
    ))?;
    STM32F407.check_missing_key()?;
    STM32F407.lint_emulated()?;
    ESP32C3.lint_emulated()?;
    limits::check(&figures::microcontrollers()?, limits::MICROCONTROLLERS)?;
    limits::check(&figures::whole_device()?, limits::DEVICE)
}

/// Lints and links the images for the real boards.
pub(crate) fn check_boards() -> Result<()> {
    [STM32F407, ESP32C3]
        .iter()
        .try_for_each(Example::link_for_board)
}

pub(crate) fn show_stm32f407() -> Result<()> {
    stream_rekey_and_reset(Carrier::Messages, true).map(drop)
}

pub(crate) fn show_esp32c3() -> Result<()> {
    sleeper::live(cross::RISCV32, true).map(drop)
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
    let mut session = Session::new(&STM32F407, cross::CORTEX_M4, program, show)?;
    session.serve(&mut STM32F407.gateway(&session.port, None)?)?;
    session.run()?;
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
