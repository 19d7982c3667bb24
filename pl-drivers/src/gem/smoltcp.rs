//! The GEM as a `smoltcp` device. The stack reads and writes frames in the DMA buffers.

use core::ptr::NonNull;

use ::smoltcp::phy::{self, DeviceCapabilities, Medium};
use ::smoltcp::time::Instant;

use super::map::START_TX;
use super::{Gem, MAX_FRAME};
use crate::{DmaMemory, Registers};

/// A frame that has arrived. If this is dropped, the frame stays in the ring.
#[derive(Debug)]
pub struct RxToken<'a, R: Registers, M: DmaMemory> {
    gem: &'a Gem<R, M>,
    frame: NonNull<[u8]>,
}

/// Room for one frame. Asking it for more than [`MAX_FRAME`] bytes panics; `smoltcp` never does.
#[derive(Debug)]
pub struct TxToken<'a, R: Registers, M: DmaMemory>(&'a Gem<R, M>);

impl<R: Registers, M: DmaMemory> phy::Device for Gem<R, M> {
    type RxToken<'a>
        = RxToken<'a, R, M>
    where
        Self: 'a;
    type TxToken<'a>
        = TxToken<'a, R, M>
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Self::RxToken<'_>, Self::TxToken<'_>)> {
        let frame = self.next_frame().filter(|_| self.can_send())?;
        Some((RxToken { gem: self, frame }, TxToken(self)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Self::TxToken<'_>> {
        self.can_send().then_some(TxToken(self))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = MAX_FRAME;
        capabilities.max_burst_size = Some(self.config.receive.into());
        capabilities
    }
}

impl<R: Registers, M: DmaMemory> phy::RxToken for RxToken<'_, R, M> {
    fn consume<T, F: FnOnce(&[u8]) -> T>(self, read: F) -> T {
        // SAFETY: only this token can give the buffer back, and its twin writes another.
        #[allow(unsafe_code)]
        let result = read(unsafe { self.frame.as_ref() });
        self.gem.release();
        result
    }
}

impl<R: Registers, M: DmaMemory> phy::TxToken for TxToken<'_, R, M> {
    fn consume<T, F: FnOnce(&mut [u8]) -> T>(self, len: usize, fill: F) -> T {
        // The rings are not borrowed during `fill`, which may consume this token's twin.
        let mut frame = self.0.rings.borrow().free_buffer(len);
        // SAFETY: the token was made while a buffer was free, and only it can send that buffer.
        #[allow(unsafe_code)]
        let result = fill(unsafe { frame.as_mut() });
        self.0.rings.borrow_mut().send_filled(len);
        self.0.control(START_TX);
        result
    }
}
