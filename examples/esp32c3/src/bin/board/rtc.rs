//! How long the chip has slept.

use core::time::Duration;

use esp_hal::peripherals::RTC_TIMER;
use esp_hal::rtc_cntl::Rtc;

/// The slow clock's count, and the microseconds that this boot's calibration makes of it.
pub fn read(rtc: &Rtc<'_>) -> (u64, u64) {
    // This also latches the count into the two registers.
    let micros = rtc.time_since_power_up().as_micros();
    let registers = RTC_TIMER::regs();
    let (high, low) = (
        registers.time_high0().read().bits(),
        registers.time_low0().read().bits(),
    );
    (u64::from(high) << 32 | u64::from(low), micros)
}

/// Each boot calibrates the clock anew and scales the whole count, so two boots' times cannot be
/// subtracted: after 17 hours, a change of 0.1% is a minute. Their counts can.
pub fn since(rtc: &Rtc<'_>, earlier_ticks: u64) -> Option<Duration> {
    let (ticks, micros) = read(rtc);
    let passed = u128::from(ticks.checked_sub(earlier_ticks)?) * u128::from(micros);
    Some(Duration::from_micros(
        passed.checked_div(ticks.into())?.try_into().ok()?,
    ))
}
