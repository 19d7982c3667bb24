//! The registers of `rtl/mlkem/pq_mlkem.sv`.

pub(super) const ID: u32 = u32::from_be_bytes(*b"PQKM");
pub(super) const MAJOR: u16 = 1;

pub(super) const CAPACITY: usize = 0x08;
pub(super) const CONTROL: usize = 0x0C;
pub(super) const COMMAND: usize = 0x10;
pub(super) const STATUS: usize = 0x14;
pub(super) const KEYS: usize = 0x18;
pub(super) const ACTIVITY: usize = 0x1C;
pub(super) const COUNTS: usize = 0x40;

pub(super) const MAX_SLOTS: u32 = 14;

/// In `CONTROL` and `STATUS`.
pub(super) const ENABLED: u32 = 1;
pub(super) const CLEAN: u32 = 1 << 1;

pub(super) mod command {
    pub(in crate::mlkem) const KEY_GEN: u32 = 0;
    pub(in crate::mlkem) const LOAD: u32 = 1;
    pub(in crate::mlkem) const ENCAPS: u32 = 2;
    pub(in crate::mlkem) const DECAPS: u32 = 3;
    pub(in crate::mlkem) const K_SHIFT: u32 = 4;
    pub(in crate::mlkem) const SLOT_SHIFT: u32 = 8;
    pub(in crate::mlkem) const EXPORT: u32 = 1 << 12;
}

/// What became of the last command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    NoCommand,
    Running,
    Done,
    BadKey,
    NoKey,
}

impl Outcome {
    pub(super) fn from_status(status: u32) -> Result<Self, crate::Error> {
        match status & !CLEAN {
            0x01 => Ok(Self::NoCommand),
            0x11 => Ok(Self::Running),
            0x21 => Ok(Self::Done),
            0x31 => Ok(Self::BadKey),
            0x51 => Ok(Self::NoKey),
            0 => Err(crate::Error::Reset),
            _ if status == u32::MAX => Err(crate::Error::NotFound),
            // Among them a bad command and a bad packet, neither of which this driver sends.
            _ => Err(crate::Error::Device),
        }
    }
}
