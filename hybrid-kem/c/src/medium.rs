//! Slow and narrow paths: what they can carry, and datagrams in small frames.

use hybrid_kem::adapter::split::{Joiner, MAX_FRAME, Splitter};

use crate::link::{Link, cleared};
use crate::memory;
use crate::status::*;

/// Ethernet, Wi-Fi or the internet: datagrams of 1,200 bytes, not paced.
pub const PQLINK_MEDIUM_ETHERNET: u8 = 0;
/// A path that is paid for by the byte, so that probes and rekeys are rarer.
pub const PQLINK_MEDIUM_CELLULAR: u8 = 1;
/// Bluetooth Low Energy, with 244-byte frames at 100 kbit/s.
pub const PQLINK_MEDIUM_BLE: u8 = 2;
/// LoRa at 125 kHz and a duty cycle of 1%, with LoRaWAN's frame sizes for Europe.
pub const PQLINK_MEDIUM_LORA: u8 = 3;
/// A serial line that carries COBS frames. `bit_rate` is its baud rate, and is required.
pub const PQLINK_MEDIUM_SERIAL: u8 = 4;

/// What the path can carry. It sets the MTU, timers, pacing, probes and key ages, except those that
/// pqlink_config sets itself. A number left at zero is the preset's. Declare the same at both ends.
#[repr(C)]
pub struct Medium {
    /// The bits of datagrams that the node may send each second.
    pub bit_rate: u32,
    /// The most bytes in one frame: at least 20. Under 64, use pqlink_link_split and pqlink_link_join.
    pub frame_size: u16,
    /// The thousandths of the time for which the node may transmit.
    pub duty_cycle: u16,
    /// A PQLINK_MEDIUM_ value.
    pub preset: u8,
    /// For LoRa: 7 to 12 (9).
    pub spreading_factor: u8,
}

impl Medium {
    pub(crate) fn load(&self) -> Result<hybrid_kem::Medium, Status> {
        use hybrid_kem::Medium;
        let mut medium = match (self.preset, self.spreading_factor) {
            (PQLINK_MEDIUM_ETHERNET, 0) => Medium::ETHERNET,
            (PQLINK_MEDIUM_CELLULAR, 0) => Medium::CELLULAR,
            (PQLINK_MEDIUM_BLE, 0) => Medium::BLE,
            (PQLINK_MEDIUM_LORA, 0) => Medium::LORA,
            (PQLINK_MEDIUM_LORA, factor @ 7..=12) => Medium::lora(factor),
            (PQLINK_MEDIUM_SERIAL, 0) if self.bit_rate > 0 => Medium::serial(self.bit_rate),
            _ => return Err(PQLINK_ERR_ARGUMENT),
        };
        if self.bit_rate > 0 && self.preset != PQLINK_MEDIUM_SERIAL {
            medium = medium.with_bit_rate(self.bit_rate);
        }
        if self.frame_size > 0 {
            medium = medium.with_frame_size(self.frame_size);
        }
        match self.duty_cycle {
            0 => Ok(medium),
            // Without a bit rate the node could not keep to it.
            1..=1000 if !medium.airtime(1).is_zero() => Ok(medium.with_duty_cycle(self.duty_cycle)),
            _ => Err(PQLINK_ERR_ARGUMENT),
        }
    }
}

/// A link's datagrams on their way to and from frames.
pub(crate) struct Frames {
    /// `None` if a frame holds a whole datagram.
    splitter: Option<Splitter>,
    joiner: Joiner,
}

impl Frames {
    pub(crate) const fn new(medium: hybrid_kem::Medium) -> Self {
        Self {
            splitter: Splitter::new(medium),
            joiner: Joiner::new(),
        }
    }
}

fn copy(from: &[u8], to: &mut [u8]) -> Result<usize, Status> {
    let room = to.get_mut(..from.len()).ok_or(PQLINK_ERR_SIZE)?;
    room.copy_from_slice(from);
    Ok(from.len())
}

/// Writes the next frame of a datagram to `frame`, or gives PQLINK_NONE after the last. Start `*done`
/// at 0 for each datagram. If the medium's frames hold 64 bytes or more, the datagram is the one frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_split(
    link: Option<&mut Link>,
    datagram: *const u8,
    len: usize,
    done: Option<&mut usize>,
    frame: *mut u8,
    size: usize,
    frame_len: Option<&mut usize>,
) -> Status {
    let frame_len = cleared(frame_len);
    // SAFETY: the caller's promise.
    let (datagram, frame) =
        unsafe { (memory::slice(datagram, len), memory::bytes_mut(frame, size)) };
    run(|| {
        let (frames, datagram, frame) = (&mut given(link)?.frames, datagram?, frame?);
        let (done, frame_len) = (given(done)?, frame_len?);
        match &mut frames.splitter {
            _ if *done >= len => return Err(PQLINK_NONE),
            None => (*frame_len, *done) = (copy(datagram, frame)?, len),
            Some(splitter) => {
                if *done == 0 {
                    splitter.abandon();
                }
                *frame_len = copy(splitter.frame(datagram, &mut [0; MAX_FRAME]), frame)?;
                *done = if splitter.advance() {
                    len
                } else {
                    *done + *frame_len - 1
                };
            }
        }
        Ok(())
    })
}

/// Takes a frame from the peer. PQLINK_OK: `buffer` now holds a datagram of `*datagram_len` bytes for
/// pqlink_link_receive. PQLINK_NONE: it holds part of one, so pass it again, untouched, with the next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_join(
    link: Option<&mut Link>,
    frame: *const u8,
    len: usize,
    buffer: *mut u8,
    size: usize,
    datagram_len: Option<&mut usize>,
) -> Status {
    let datagram_len = cleared(datagram_len);
    // SAFETY: the caller's promise.
    let (frame, buffer) = unsafe { (memory::slice(frame, len), memory::bytes_mut(buffer, size)) };
    run(|| {
        let (frames, frame, buffer) = (&mut given(link)?.frames, frame?, buffer?);
        let datagram_len = datagram_len?;
        *datagram_len = match frames.splitter {
            Some(_) => frames.joiner.join(frame, buffer).ok_or(PQLINK_NONE)?,
            None => copy(frame, buffer)?,
        };
        Ok(())
    })
}
