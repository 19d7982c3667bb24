//! The fleet device and its bootloader, from blank flash through a good update and a bad one.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};

use super::machine::{Machine, binary};
use super::router::Router;
use super::{Service, start_gateway};
use crate::command::pqlink;
use crate::firmware::{FLEET_KEYS, GATEWAY, STM32F407, target_dir};
use crate::{cross, shell};

const ACTIVE: usize = 0x2_0000;
/// A vector table, and at its entry a branch to itself.
const HANGS: [u32; 3] = [0x2002_0000, 0x0802_0009, 0xe7fe_e7fe];

pub(crate) fn soak() -> Result<()> {
    let (bootloader, first, second) = (
        build("bootloader", 1)?,
        build("device", 1)?,
        build("device", 2)?,
    );
    let (folder, service, router) = (tempfile::tempdir()?, Service::new()?, Router::start()?);
    let folder = folder.path();
    let run = |args: &str| shell::run(pqlink(folder, args)?.stdout(Stdio::null()));
    FLEET_KEYS.iter().try_for_each(|args| run(args))?;
    fs::write(
        folder.join("gateway.toml"),
        GATEWAY.replace("SERVICE", &service.address()?),
    )?;
    fs::create_dir(folder.join("credentials"))?;
    fs::create_dir(folder.join("updates"))?;
    let offer = |version: u8, image: &[u8]| {
        fs::write(folder.join("image"), image)?;
        run(&format!(
            "update sign image --key vendor --product stm32f407-sensor --version {version} --out updates/{version}"
        ))?;
        start_gateway(folder, &router)
    };

    eprintln!("a blank device makes its key, is provisioned on its serial line, and reports");
    let mut board = Machine::new(&[(0, &bootloader), (ACTIVE, &first)], &router)?;
    board.run(&[
        &format!(
            "emulation CreateUartPtyTerminal \"line\" \"{}/line\"",
            folder.display()
        ),
        "connector Connect sysbus.usart3 line",
        "cpu PerformanceInMips 168",
        "start",
    ])?;
    run("provision --serial line --update-key vendor.pub --id 0000000000000001")?;
    let gateway = start_gateway(folder, &router)?;
    await_version(&service, 1)?;

    eprintln!("it takes a signed update, and the power fails twice in mid-swap");
    board.run(&["flashController CutPowerInSector 5"])?;
    drop(gateway);
    let gateway = offer(2, &second)?;
    board.expect("power cut")?;
    ensure!(
        board.flash(folder, ACTIVE, second.len())? != second,
        "the swap had ended"
    );
    board.tell(&["flashController CutPowerInSector 5", "start"])?;
    board.expect("power cut")?;
    board.run(&["start"])?;
    await_version(&service, 2)?;
    ensure!(
        board.flash(folder, ACTIVE, second.len())? == second,
        "the new image is not whole"
    );

    eprintln!("it keeps that image through a reset");
    board.run(&["machine Reset", "start"])?;
    service.flush()?;
    ensure!(version(&service)? == 2, "the old image is back");

    eprintln!("an image that hangs is rolled back by the watchdog, and reported");
    drop(gateway);
    let mut gateway = offer(3, HANGS.map(u32::to_le_bytes).as_flattened())?;
    gateway.until("the rollback", |_, line| {
        Ok(line.contains("update rolled_back").then_some(()))
    })?;
    service.flush()?;
    ensure!(
        version(&service)? == 2,
        "it does not run the last good image"
    );
    ensure!(
        board.flash(folder, ACTIVE, second.len())? == second,
        "the old image is not whole"
    );
    Ok(())
}

pub(super) fn lint() -> Result<()> {
    shell::run(&mut shell::cargo(
        "fmt --check --manifest-path examples/stm32f407/fleet/Cargo.toml",
    ))?;
    shell::run(&mut cargo(
        "clippy --package stm32f407-fleet -- -D warnings",
        1,
    )?)
}

fn build(program: &str, version: u8) -> Result<Vec<u8>> {
    shell::run(&mut cargo(
        &format!("build --package stm32f407-fleet --bin {program}"),
        version,
    )?)?;
    binary(
        &target_dir()
            .join(cross::CORTEX_M4)
            .join(Path::new("release").join(program)),
    )
}

fn cargo(args: &str, version: u8) -> Result<std::process::Command> {
    let mut cargo = STM32F407.cargo_for_board(args)?;
    cargo.env("PQLINK_VERSION", version.to_string());
    Ok(cargo)
}

/// A reading's first byte.
fn version(service: &Service) -> Result<u8> {
    Ok(service.next()?.first().copied().unwrap_or_default())
}

fn await_version(service: &Service, wanted: u8) -> Result<()> {
    for _ in 0..600 {
        if version(service)? == wanted {
            return Ok(());
        }
    }
    anyhow::bail!("no reading came from version {wanted}")
}
