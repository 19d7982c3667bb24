//! The chip's temperature sensor, with its factory calibration.

use embassy_stm32::adc::{Adc, SampleTime, Temperature, VrefInt};
use embassy_stm32::{Peri, peripherals};

/// What the reference read, and the sensor at 30 °C and 110 °C, all with VDDA at 3.3 V (the
/// datasheet's VREFIN_CAL, TS_CAL1 and TS_CAL2).
const CALIBRATION: *const [u16; 3] = 0x1fff_7a2a as _;

pub struct Thermometer {
    adc: Adc<'static, peripherals::ADC1>,
    sensor: Temperature,
    reference: VrefInt,
}

impl Thermometer {
    pub fn new(adc: Peri<'static, peripherals::ADC1>) -> Self {
        let adc = Adc::new(adc);
        Self {
            sensor: adc.enable_temperature(),
            reference: adc.enable_vrefint(),
            adc,
        }
    }

    /// Tenths of a degree Celsius, or `i16::MIN` if the converter reads nonsense.
    pub fn read(&mut self) -> i16 {
        // The sensor needs 10 µs of sampling, and this is 23.
        const TIME: SampleTime = SampleTime::CYCLES480;
        let sensor = i64::from(self.adc.blocking_read(&mut self.sensor, TIME));
        let reference = i64::from(self.adc.blocking_read(&mut self.reference, TIME));
        // SAFETY: every STM32F407 has these three in its system memory.
        let [reference_then, at_30, at_110] = unsafe { CALIBRATION.read() }.map(i64::from);
        // The reference scales the count to 3.3 V. A Discovery board runs at 3 V, which would
        // otherwise add 30 degrees.
        let above_30 = 800 * (sensor * reference_then - at_30 * reference);
        let tenths = above_30.checked_div((at_110 - at_30) * reference);
        tenths
            .and_then(|it| (it + 300).try_into().ok())
            .unwrap_or(i16::MIN)
    }
}
