//! Registers and descriptors of AXI DMA (AMD PG021). Offsets are from the start of a channel.

pub(super) const MM2S: usize = 0x00;
pub(super) const S2MM: usize = 0x30;

pub(super) const CONTROL: usize = 0x00;
pub(super) const STATUS: usize = 0x04;
pub(super) const CURRENT: usize = 0x08;
pub(super) const TAIL: usize = 0x10;
pub(super) const ADDRESS: usize = 0x18;
pub(super) const LENGTH: usize = 0x28;

pub(super) const RUN: u32 = 1 << 0;
pub(super) const RESET: u32 = 1 << 2;
pub(super) const THRESHOLD_ONE: u32 = 1 << 16;

pub(super) const HALTED: u32 = 1 << 0;
pub(super) const SCATTER_GATHER: u32 = 1 << 3;
pub(super) const INTERNAL_ERRORS: u32 = 0x110;
pub(super) const BUS_ERRORS: u32 = 0x660;

/// An enable in `CONTROL`, and a write-one-to-clear flag in `STATUS`.
pub(super) const IRQ_DONE: u32 = 1 << 12;
pub(super) const IRQ_ERROR: u32 = 1 << 14;

pub(super) mod descriptor {
    pub(crate) const LEN: usize = 64;

    pub(crate) const NEXT: usize = 0x00;
    pub(crate) const BUFFER: usize = 0x08;
    pub(crate) const CONTROL: usize = 0x18;
    pub(crate) const STATUS: usize = 0x1C;

    pub(crate) const BYTES: u32 = (1 << 26) - 1;
    pub(crate) const WHOLE_PACKET: u32 = 3 << 26;
    pub(crate) const INTERNAL_ERROR: u32 = 1 << 28;
    pub(crate) const BUS_ERRORS: u32 = 3 << 29;
    pub(crate) const COMPLETE: u32 = 1 << 31;
}
