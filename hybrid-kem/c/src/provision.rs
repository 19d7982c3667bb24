//! A device's first boot: its key, and its credential from `pqlink provision --serial`.

use core::ffi::c_void;

use hybrid_kem::Kem;
use hybrid_kem_device::Store;
use hybrid_kem_device::provision::{self, MAX_REPLY_LEN, MAX_REQUEST_LEN};

use crate::flash::{Flash, Partition};
use crate::link::cleared;
use crate::memory;
use crate::pool::Pool;
use crate::provider;
use crate::report::Detail;
use crate::status::*;

/// Bytes enough for a provisioner, on any target.
pub const PQLINK_PROVISIONER_SIZE: usize = 1024;
const _: () = assert!(memory::needed::<Provisioner>() <= PQLINK_PROVISIONER_SIZE);
/// Bytes enough for any reply of a provisioner.
pub const PQLINK_PROVISIONER_REPLY_SIZE: usize = 1600;
const _: () =
    assert!(cobs::max_encoding_length(MAX_REPLY_LEN) + 2 <= PQLINK_PROVISIONER_REPLY_SIZE);

/// The device's end of `pqlink provision --serial`. The line is trusted: whoever reaches an empty
/// device first owns it.
pub struct Provisioner {
    store: Store<Partition>,
    exchange: provision::Provisioner,
    frame: [u8; cobs::max_encoding_length(MAX_REQUEST_LEN)],
    /// How many bytes have come since the last zero, which may be more than the frame holds.
    len: usize,
}

/// Mixes the seed in the flash into the pool and replaces it, so that no two boots draw the same bytes.
/// Call it at each cold boot, before anything else is given the flash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_flash_seed(
    flash: Option<&Flash>,
    pool: Option<&mut Pool>,
) -> Status {
    let seed = || -> Result<(), Detail> {
        // SAFETY: the caller's promise.
        Ok(unsafe { given(flash)?.open() }?.seed(&mut given(pool)?.0)?)
    };
    run(|| seed().map_err(Detail::status))
}

/// Makes a provisioner in `memory`, and the device's ML-KEM-512 key unless the flash has one. `id` is
/// the one that the device proposes, such as its MAC address. PQLINK_NONE, and no object, if the device
/// is already provisioned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_provisioner_init(
    provisioner: Option<&mut *mut Provisioner>,
    memory: *mut c_void,
    size: usize,
    flash: Option<&Flash>,
    id: u64,
    pool: Option<&mut Pool>,
) -> Status {
    let build = || -> Result<_, Detail> {
        // SAFETY: the caller's promise.
        let mut store = unsafe { given(flash)?.open() }?;
        if store.id().is_some() {
            return Err(PQLINK_NONE.into());
        }
        let (provider, identity) = (&mut provider::with(None), (id.into(), Kem::MlKem512));
        let exchange =
            provision::Provisioner::start(&mut store, provider, identity, &mut given(pool)?.0)?;
        Ok(Provisioner {
            store,
            exchange,
            frame: [0; _],
            len: 0,
        })
    };
    // SAFETY: the caller's promise.
    run(|| unsafe {
        memory::place(provisioner, memory, size, || {
            build().map_err(Detail::status)
        })
    })
}

/// Takes one byte from the serial line. Write the first `*reply_len` bytes of `reply`, which holds
/// PQLINK_PROVISIONER_REPLY_SIZE, to the line. PQLINK_NONE until the device is provisioned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_provisioner_input(
    provisioner: Option<&mut Provisioner>,
    byte: u8,
    reply: *mut u8,
    reply_len: Option<&mut usize>,
) -> Status {
    // SAFETY: the caller's promise.
    let out = unsafe { memory::bytes_mut(reply, PQLINK_PROVISIONER_REPLY_SIZE) };
    run(|| {
        let (out_len, out, this) = (cleared(reply_len)?, out?, given(provisioner)?);
        if byte != 0 {
            if let Some(place) = this.frame.get_mut(this.len) {
                *place = byte;
            }
            this.len = this.len.saturating_add(1);
        } else if let Some(frame) = this.frame.get_mut(..core::mem::take(&mut this.len))
            && let Ok(len) = cobs::decode_in_place(frame)
        {
            let (provider, reply) = (&mut provider::with(None), &mut [0; MAX_REPLY_LEN]);
            if let Some(reply) =
                this.exchange
                    .answer(&mut this.store, provider, &frame[..len], reply)
            {
                // A zero before the frame ends whatever else the device has printed.
                out.fill(0);
                *out_len = cobs::encode(reply, &mut out[1..]) + 2;
            }
        }
        this.store.id().map(drop).ok_or(PQLINK_NONE)
    })
}

/// Erases the provisioner, through which the fleet's root has passed. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_provisioner_wipe(provisioner: *mut Provisioner) {
    // SAFETY: the caller's promise.
    unsafe { memory::wipe(provisioner) }
}
