//! A link's main loop.

use core::ffi::c_void;

use hybrid_kem::{Address, HEADER_LEN, Instant, Medium, OVERHEAD, SendError, Transmit};

use crate::layer::Above;
use crate::medium::Frames;
use crate::memory;
use crate::policy::{Counts, PQLINK_NEVER};
use crate::pool::Pool;
use crate::provider::Provider;
use crate::report::Detail;
use crate::sleep::Retention;
use crate::status::*;

/// The bytes before a record's data.
pub const PQLINK_HEADER_LEN: usize = 12;
/// What a record adds to its data.
pub const PQLINK_OVERHEAD: usize = 28;
const _: () = assert!(PQLINK_HEADER_LEN == HEADER_LEN && PQLINK_OVERHEAD == OVERHEAD);

pub(crate) const KEY_SETS: usize = 2;
/// cbindgen:ignore
pub(crate) type Inner = hybrid_kem::Link<'static, Provider, fa_kyber::Policy, KEY_SETS>;

/// A link to one peer. After pqlink_link_init and pqlink_link_configure, loop:
///
/// 1. pqlink_link_work, pqlink_link_transmit and pqlink_link_event, each while it gives PQLINK_OK;
/// 2. wait for a datagram to pqlink_link_receive, data to pqlink_messages_send or
///    pqlink_link_seal, or pqlink_link_deadline.
pub struct Link {
    pub(crate) inner: Inner,
    pub(crate) layer: Option<&'static mut dyn Above>,
    pub(crate) frames: Frames,
    pub(crate) retention: Retention,
    /// The latest error or event.
    pub(crate) detail: Detail,
}

impl Link {
    /// Field by field and from a constant, so that the link does not pass over the stack.
    pub(crate) unsafe fn build(place: *mut Self) {
        // SAFETY: the caller's promise that `place` can be written.
        unsafe {
            (&raw mut (*place).inner).write(const { Inner::new(crate::provider::with(None)) });
            (&raw mut (*place).layer).write(None);
            (&raw mut (*place).frames).write(Frames::new(Medium::ETHERNET));
            (&raw mut (*place).retention).write(Retention::UNSET);
            (&raw mut (*place).detail).write(Detail::Plain(PQLINK_OK));
        }
    }
}

/// As [`with_whole`], for a call that concerns only the link inside.
#[inline(always)]
pub(crate) fn with_link(
    link: Option<&mut Link>,
    body: impl FnOnce(&mut Inner) -> Result<(), Detail>,
) -> Status {
    with_whole(link, |link| body(&mut link.inner))
}

/// Runs `body`, and keeps its error for `pqlink_link_explain`.
#[inline(always)]
pub(crate) fn with_whole(
    link: Option<&mut Link>,
    body: impl FnOnce(&mut Link) -> Result<(), Detail>,
) -> Status {
    run(|| {
        let link = given(link)?;
        body(link).map_err(|detail| {
            if !matches!(detail, Detail::Plain(PQLINK_NONE)) {
                link.detail = detail;
            }
            detail.status()
        })
    })
}

/// A datagram to send: the first `len` bytes of your buffer. After a failure, `len` is 0.
#[repr(C)]
#[derive(Default)]
pub struct Datagram {
    /// The address that it goes to.
    pub to: u64,
    /// Its length.
    pub len: usize,
}

impl From<Transmit> for Datagram {
    fn from(transmit: Transmit) -> Self {
        let to = match transmit.to {
            Address::Other(to) => to,
            _ => 0,
        };
        Self {
            to,
            len: transmit.len,
        }
    }
}

pub(crate) fn cleared<T: Default>(out: Option<&mut T>) -> Result<&mut T, Status> {
    let out = given(out)?;
    *out = T::default();
    Ok(out)
}

/// Runs the timers, then at most one KEM or signature operation: the only slow call in the loop.
/// PQLINK_NONE once no more is waiting. While the pool fails, records flow and handshakes wait.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_work(
    link: Option<&mut Link>,
    now: u64,
    pool: Option<&mut Pool>,
) -> Status {
    with_whole(link, |link| {
        let (now, pool) = (Instant::from_millis(now), given(pool)?);
        link.inner.handle_timeout(now);
        if let Some(layer) = &mut link.layer {
            layer.work(&mut link.inner, now, pool)?;
        }
        Ok(link
            .inner
            .work(now, &mut pool.0)?
            .then_some(())
            .ok_or(PQLINK_NONE)?)
    })
}

/// Writes the next datagram of the link or its messages to `buffer`, best as long as the MTU, or gives
/// PQLINK_NONE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_transmit(
    link: Option<&mut Link>,
    now: u64,
    buffer: *mut u8,
    size: usize,
    datagram: Option<&mut Datagram>,
) -> Status {
    // SAFETY: the caller's promise.
    let (datagram, buffer) = (cleared(datagram), unsafe {
        memory::bytes_mut(buffer, size)
    });
    with_whole(link, |link| {
        let (now, datagram, buffer) = (Instant::from_millis(now), datagram?, buffer?);
        let transmit = match (link.inner.poll_transmit(now, buffer)?, &mut link.layer) {
            (None, Some(layer)) => layer.transmit(&mut link.inner, now, buffer)?,
            (transmit, _) => transmit,
        };
        *datagram = transmit.ok_or(PQLINK_NONE)?.into();
        Ok(())
    })
}

/// Takes a datagram and decrypts it in place. PQLINK_OK: a plain record's `*data_len` authentic bytes lie
/// at `datagram + PQLINK_HEADER_LEN`. PQLINK_NONE: it was the link's own, or part of a message. Or
/// PQLINK_ERR_DROPPED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_receive(
    link: Option<&mut Link>,
    now: u64,
    from: u64,
    datagram: *mut u8,
    len: usize,
    data_len: Option<&mut usize>,
) -> Status {
    // SAFETY: the caller's promise.
    let (data_len, datagram) = (cleared(data_len), unsafe {
        memory::bytes_mut(datagram, len)
    });
    with_whole(link, |link| {
        let (now, from) = (Instant::from_millis(now), Address::Other(from));
        let (data_len, datagram) = (data_len?, datagram?);
        let len = match &mut link.layer {
            Some(layer) => layer.receive(&mut link.inner, now, from, datagram)?,
            None => link
                .inner
                .handle_datagram(now, from, datagram)?
                .map(|data| data.len()),
        };
        *data_len = len.ok_or(PQLINK_NONE)?;
        Ok(())
    })
}

/// Seals `data` as one plain record in `buffer`, which needs `len + PQLINK_OVERHEAD` bytes. The two may
/// overlap, and data at `buffer + PQLINK_HEADER_LEN` is not copied. If they overlap, a failure may
/// erase the data: write it again before you retry. A plain record is not acknowledged or resent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_seal(
    link: Option<&mut Link>,
    now: u64,
    data: *const c_void,
    len: usize,
    buffer: *mut u8,
    size: usize,
    datagram: Option<&mut Datagram>,
) -> Status {
    let (datagram, data) = (cleared(datagram), data.cast::<u8>());
    with_link(link, |link| {
        let datagram = datagram?;
        // Most refusals come before the copy, which may overwrite the caller's data.
        memory::check(buffer, size)?;
        if data.is_null() && len > 0 {
            return Err(PQLINK_ERR_ARGUMENT.into());
        } else if len > link.session().ok_or(SendError::NotConnected)?.max_data {
            return Err(SendError::TooLong.into());
        } else if size < len + OVERHEAD {
            return Err(SendError::BufferTooSmall.into());
        }
        let text = buffer.wrapping_add(HEADER_LEN);
        let copied = len > 0 && !core::ptr::eq(text, data);
        // SAFETY: the caller's promise. No reference to `buffer` is made until `data` is read.
        let buffer = unsafe {
            if copied {
                text.copy_from(data, len);
            }
            memory::bytes_mut(buffer, len + OVERHEAD)?
        };
        let sealed = link.seal_in_place(Instant::from_millis(now), buffer, len);
        if sealed.is_err() && copied {
            // The key may have expired just now. No plaintext stays in a network buffer.
            buffer.fill(0);
        }
        *datagram = sealed?.into();
        Ok(())
    })
}

/// When to call pqlink_link_work if nothing else happens, or PQLINK_NEVER. Early is harmless.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_deadline(link: Option<&Link>) -> u64 {
    let millis = |deadline: Option<Instant>| deadline.map_or(PQLINK_NEVER, Instant::as_millis);
    link.map_or(PQLINK_NEVER, |link| {
        let layer = link.layer.as_ref().and_then(|it| it.deadline(&link.inner));
        millis(layer).min(millis(link.inner.next_deadline()))
    })
}

/// Makes a rekey due. Data flows on meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_rekey(link: Option<&mut Link>, now: u64) -> Status {
    with_link(link, |link| Ok(link.rekey(Instant::from_millis(now))?))
}

/// As pqlink_policy_observe, for the link's own policy. It is optional.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_observe(
    link: Option<&mut Link>,
    now: u64,
    counts: Option<&Counts>,
) -> Status {
    with_link(link, |link| {
        let (now, counts) = (Instant::from_millis(now), given(counts)?.into());
        let observed = link.lend_policy(now, |policy| policy.observe(now.into(), counts));
        Ok(observed
            .map(drop)
            .ok_or(hybrid_kem::ConfigError::NotConfigured)?)
    })
}

/// Dials the peer at this address from now on, also after pqlink_link_close.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_dial(link: Option<&mut Link>, address: u64) -> Status {
    with_link(link, |link| Ok(link.dial(Address::Other(address))?))
}

/// Stops dialling, and ends the session once pqlink_link_transmit has told the peer.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_close(link: Option<&mut Link>) -> Status {
    run(|| given(link).map(|link| link.inner.close()))
}
