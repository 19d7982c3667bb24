//! The GEM's registers and descriptors, under the names of AMD's manuals and drivers.

pub(super) const NWCTRL: usize = 0x000;
pub(super) const NWCFG: usize = 0x004;
pub(super) const NWSR: usize = 0x008;
pub(super) const DMACFG: usize = 0x010;
pub(super) const TXSR: usize = 0x014;
pub(super) const RXQBASE: usize = 0x018;
pub(super) const TXQBASE: usize = 0x01c;
pub(super) const RXSR: usize = 0x020;
pub(super) const IDR: usize = 0x02c;
pub(super) const PHYMNTNC: usize = 0x034;
pub(super) const LADDR1L: usize = 0x088;
pub(super) const LADDR1H: usize = 0x08c;
pub(super) const MODULE_ID: usize = 0x0fc;
pub(super) const TXQ1BASE: usize = 0x440;
pub(super) const RXQ1BASE: usize = 0x480;
pub(super) const TXQBASE_HIGH: usize = 0x4c8;
pub(super) const RXQBASE_HIGH: usize = 0x4d4;

/// The module number of the Zynq-7000's GEM. Those above it are like the UltraScale+'s, with a
/// 64-bit bus and a priority queue. Those below it are Cadence's older 10/100 controller.
pub(super) const MODULE_ZYNQ_7000: u32 = 2;

pub(super) const RX_ON: u32 = 1 << 2;
/// NWCTRL: the receiver, the transmitter and MDIO are on.
pub(super) const RUNNING: u32 = RX_ON | 1 << 3 | 1 << 4;
pub(super) const START_TX: u32 = 1 << 9;

/// NWCFG: full duplex, length check, no FCS in memory, and MDC at a 96th of the bus clock, which
/// keeps it under 2.5 MHz on any bus up to 240 MHz.
pub(super) const NETWORK: u32 = 1 << 1 | 1 << 16 | 1 << 17 | 5 << 18;
pub(super) const BUS_64: u32 = 1 << 21;
pub(super) const SPEED_100: u32 = 1 << 0;
pub(super) const SPEED_1000: u32 = 1 << 10;

pub(super) const MDIO_IDLE: u32 = 1 << 2;

/// DMACFG: bursts of four and the full packet buffers. The receive buffer size goes in bits 23:16.
pub(super) const DMA: u32 = 0x704;

/// A frame was cut short by the bus, or the bus answered "not OK".
pub(super) const TXSR_BUS_ERRORS: u32 = 1 << 4 | 1 << 8;
pub(super) const TXSR_UNDERRUN: u32 = 1 << 6;
pub(super) const RXSR_NO_BUFFER: u32 = 1 << 0;
pub(super) const RXSR_BUS_ERROR: u32 = 1 << 3;

pub(super) const DESCRIPTOR: usize = 8;
/// In word 0 of a receive descriptor.
pub(super) const RX_FILLED: u32 = 1 << 0;
pub(super) const RX_WRAP: u32 = 1 << 1;
/// In word 1: the buffer holds both the start and the end of its frame.
pub(super) const RX_WHOLE: u32 = 1 << 14 | 1 << 15;
pub(super) const RX_LEN: u32 = 0x1fff;
/// In word 1 of a transmit descriptor.
pub(super) const TX_LAST: u32 = 1 << 15;
pub(super) const TX_WRAP: u32 = 1 << 30;
pub(super) const TX_USED: u32 = 1 << 31;
