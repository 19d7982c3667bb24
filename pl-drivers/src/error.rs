use core::fmt;

/// Why a driver gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The registers are not those of this device: a wrong address, or an unprogrammed PL.
    NotFound,
    /// The core's major version is not the one that this driver speaks.
    Version,
    /// The core gave a wrong answer to a known question.
    SelfTest,
    /// The device did not finish before the deadline.
    Timeout,
    /// A DMA access drew a slave or decode error.
    Bus,
    /// The device reported an internal error, or answered in a way that its protocol forbids.
    Device,
    /// The device was reset behind the driver's back.
    Reset,
    /// An ML-KEM key failed its check of FIPS 203, section 7.
    InvalidKey,
    /// Every slot is in use; collect a result first.
    Busy,
    /// A packet or buffer has a length that the device cannot take.
    Length,
    /// The configuration does not fit the device, or the DMA memory is too small or misaligned.
    Config,
    /// The tag is wrong: the packet is not authentic.
    Tag,
    /// Every key slot is taken.
    NoKeySlot,
    /// The core no longer has this key: it was zeroised, or the PL was reset.
    KeyLost,
    /// A ring oscillator has raised its total-failure alarm.
    Alarm,
    /// A FIFO overflowed, so that the next samples do not follow the last ones.
    Overflow,
    /// The operating system refused a cache operation.
    Os,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFound => "no such device at this address; is the PL programmed?",
            Self::Version => "the core's version does not match the driver",
            Self::SelfTest => "the core failed its self-test",
            Self::Timeout => "the device missed its deadline",
            Self::Bus => "a DMA access drew a bus error",
            Self::Device => "the device malfunctioned",
            Self::Reset => "the device was reset",
            Self::InvalidKey => "the key is malformed",
            Self::Busy => "every slot is in use",
            Self::Length => "the length is out of range",
            Self::Config => "the configuration or the DMA memory does not fit the device",
            Self::Tag => "the packet is not authentic",
            Self::NoKeySlot => "every key slot is taken",
            Self::KeyLost => "the core no longer has this key",
            Self::Alarm => "a ring oscillator has failed",
            Self::Overflow => "samples were lost to a full FIFO",
            Self::Os => "the operating system refused a cache operation",
        })
    }
}

impl core::error::Error for Error {}
