//! The PHY's standard registers (IEEE 802.3, clause 22), over MDIO.

use core::time::Duration;

use super::Gem;
use super::map::{MDIO_IDLE, NWSR, PHYMNTNC, SPEED_100, SPEED_1000};
use crate::wait::poll_until;
use crate::{DmaMemory, Error, Registers, Wait};

/// A management frame is 64 periods of a clock of about 1 MHz.
const TIMEOUT: Duration = Duration::from_millis(2);
const READ: u32 = 0b10;
const WRITE: u32 = 0b01;

const STATUS: u8 = 1;
const ADVERTISED: u8 = 4;
const PARTNER: u8 = 5;
const GIGABIT_CONTROL: u8 = 9;
const GIGABIT_STATUS: u8 = 10;
/// In [`STATUS`]: the link is up, and negotiation is complete.
const UP: u16 = 1 << 2 | 1 << 5;
const HAS_GIGABIT_REGISTERS: u16 = 1 << 8;

/// The speed of a full-duplex link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Speed {
    /// With a transmit clock of 2.5 MHz.
    Mbit10,
    /// With a transmit clock of 25 MHz.
    Mbit100,
    /// With a transmit clock of 125 MHz.
    Mbit1000,
}

impl Speed {
    pub(super) const fn bits(self) -> u32 {
        match self {
            Self::Mbit10 => 0,
            Self::Mbit100 => SPEED_100,
            Self::Mbit1000 => SPEED_1000,
        }
    }
}

impl<R: Registers, M: DmaMemory> Gem<R, M> {
    /// The address of a PHY that answers. Address 0 is tried last, since many take it as broadcast.
    ///
    /// # Errors
    /// [`Error::NotFound`] or [`Error::Timeout`].
    pub fn find_phy(&mut self, wait: &mut impl Wait) -> Result<u8, Error> {
        for phy in (1..32).chain([0]) {
            if !matches!(self.phy_read(phy, STATUS, wait)?, 0 | 0xffff) {
                return Ok(phy);
            }
        }
        Err(Error::NotFound)
    }

    /// The negotiated speed, or `None` while the link is down.
    ///
    /// # Errors
    /// [`Error::Config`] if the two ends share no full-duplex mode; [`Error::NotFound`] if the PHY
    /// does not answer; [`Error::Timeout`].
    pub fn link_speed(&mut self, phy: u8, wait: &mut impl Wait) -> Result<Option<Speed>, Error> {
        let mut read = |register| self.phy_read(phy, register, wait);
        // The link bit latches low (22.2.4.2.13), so only a second read tells the present.
        read(STATUS)?;
        let status = read(STATUS)?;
        if status == 0xffff {
            return Err(Error::NotFound);
        } else if status & UP != UP {
            return Ok(None);
        }
        if status & HAS_GIGABIT_REGISTERS != 0
            && read(GIGABIT_CONTROL)? & 1 << 9 != 0
            && read(GIGABIT_STATUS)? & 1 << 11 != 0
        {
            return Ok(Some(Speed::Mbit1000));
        }
        match read(ADVERTISED)? & read(PARTNER)? {
            both if both & 1 << 8 != 0 => Ok(Some(Speed::Mbit100)),
            both if both & 1 << 6 != 0 => Ok(Some(Speed::Mbit10)),
            _ => Err(Error::Config),
        }
    }

    /// Reads a PHY's register.
    ///
    /// # Errors
    /// [`Error::Config`] for an address or register above 31; [`Error::Timeout`].
    pub fn phy_read(&mut self, phy: u8, register: u8, wait: &mut impl Wait) -> Result<u16, Error> {
        self.mdio(READ, phy, register, 0, wait)
    }

    /// Writes a PHY's register, say to set its RGMII delays.
    ///
    /// # Errors
    /// As for [`phy_read`](Self::phy_read).
    pub fn phy_write(
        &mut self,
        phy: u8,
        register: u8,
        value: u16,
        wait: &mut impl Wait,
    ) -> Result<(), Error> {
        self.mdio(WRITE, phy, register, value, wait).map(drop)
    }

    fn mdio(
        &mut self,
        operation: u32,
        phy: u8,
        register: u8,
        value: u16,
        wait: &mut impl Wait,
    ) -> Result<u16, Error> {
        if phy.max(register) > 31 {
            return Err(Error::Config);
        }
        let idle = || Ok((self.regs.read(NWSR) & MDIO_IDLE != 0).then_some(()));
        poll_until(wait, TIMEOUT, idle)?;
        // Start, operation, the two addresses, turnaround and data (22.2.4.5).
        let address = u32::from(phy) << 23 | u32::from(register) << 18;
        let frame = 0b01 << 30 | operation << 28 | address | 0b10 << 16 | u32::from(value);
        self.regs.write(PHYMNTNC, frame);
        poll_until(wait, TIMEOUT, idle)?;
        Ok(self.regs.read(PHYMNTNC) as u16)
    }
}
