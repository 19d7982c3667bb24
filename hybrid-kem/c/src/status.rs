//! What functions return.

use core::ffi::{CStr, c_char};

/// Rises whenever a struct or a size in this header changes.
pub const PQLINK_ABI: u32 = 2;

/// PQLINK_OK, PQLINK_NONE, or an error, which is negative.
pub type Status = i32;

/// Done.
pub const PQLINK_OK: Status = 0;
/// There is nothing to return, or nothing more to do.
pub const PQLINK_NONE: Status = 1;
/// A pointer is NULL, or a value is out of range.
pub const PQLINK_ERR_ARGUMENT: Status = -1;
/// The memory or buffer is too small.
pub const PQLINK_ERR_SIZE: Status = -2;
/// A setting, key, credential or revocation list was refused.
pub const PQLINK_ERR_CONFIG: Status = -3;
/// This build of the library lacks the suite.
pub const PQLINK_ERR_UNSUPPORTED: Status = -4;
/// There is no session.
pub const PQLINK_ERR_NOT_CONNECTED: Status = -5;
/// The data does not fit in one record at the session's MTU, or the message in its outbox.
pub const PQLINK_ERR_TOO_LONG: Status = -6;
/// The datagram was dropped. That is routine on any network.
pub const PQLINK_ERR_DROPPED: Status = -7;
/// The pool has no entropy yet. A later call may succeed.
pub const PQLINK_ERR_NO_ENTROPY: Status = -8;
/// The noise source or the pool has failed for good.
pub const PQLINK_ERR_ENTROPY_FAILED: Status = -9;
/// The cipher failed.
pub const PQLINK_ERR_CIPHER: Status = -10;
/// The medium is busy. Go round the loop, and try again at `ready_at` in pqlink_link_state.
pub const PQLINK_ERR_BUSY: Status = -11;
/// The outbox has no room until an earlier message has had its outcome.
pub const PQLINK_ERR_FULL: Status = -12;
/// The peer takes only plain records.
pub const PQLINK_ERR_PEER_LACKS_MESSAGES: Status = -13;
/// A cache may stand before the retained RAM, and pqlink_config sets neither `flush` nor
/// `retained_uncached`.
pub const PQLINK_ERR_CACHE: Status = -14;
/// The call belongs to the link's set-up, and the link is already in use.
pub const PQLINK_ERR_TOO_LATE: Status = -15;
/// The flash has failed, or holds a store that is damaged or from later firmware.
pub const PQLINK_ERR_FLASH: Status = -16;
/// The flash holds no credential yet.
pub const PQLINK_ERR_NOT_PROVISIONED: Status = -17;
/// A device that has retained RAM waits for pqlink_link_resume.
pub const PQLINK_ERR_ASLEEP: Status = -18;
/// A hardware callback failed, or gave a wrong answer.
pub const PQLINK_ERR_HARDWARE: Status = -19;
/// A signature or credential is malformed, or is not that key's for these bytes.
pub const PQLINK_ERR_SIGNATURE: Status = -20;
/// The TLS or DTLS connection has failed; pqlink_tls_explain says why.
pub const PQLINK_ERR_TLS: Status = -30;
/// pqlink_tls_poll and pqlink_tls_transmit have something to do first.
pub const PQLINK_ERR_TLS_PENDING: Status = -31;

/// The PQLINK_ABI that the library was built with. If it differs from your header's, stop.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_abi() -> u32 {
    PQLINK_ABI
}

/// A status in words. For a link, pqlink_link_explain says more.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_status_text(status: Status) -> *const c_char {
    text(status).as_ptr()
}

pub(crate) fn text(status: Status) -> &'static CStr {
    match status {
        PQLINK_OK => c"done",
        PQLINK_NONE => c"nothing to return",
        PQLINK_ERR_ARGUMENT => c"a pointer is NULL, or a value is out of range",
        PQLINK_ERR_SIZE => c"the memory or buffer is too small",
        PQLINK_ERR_CONFIG => c"a setting or key was refused",
        PQLINK_ERR_UNSUPPORTED => c"this build of the library lacks the suite",
        PQLINK_ERR_NOT_CONNECTED => c"there is no session",
        PQLINK_ERR_TOO_LONG => c"the data does not fit in one record, or in the outbox",
        PQLINK_ERR_DROPPED => c"the datagram was dropped",
        PQLINK_ERR_NO_ENTROPY => c"the pool has no entropy yet",
        PQLINK_ERR_ENTROPY_FAILED => c"the noise source has failed for good",
        PQLINK_ERR_CIPHER => c"the cipher failed",
        PQLINK_ERR_BUSY => c"the medium is busy",
        PQLINK_ERR_FULL => c"the outbox is full",
        PQLINK_ERR_PEER_LACKS_MESSAGES => c"the peer takes only plain records",
        PQLINK_ERR_CACHE => c"the retained RAM may be cached: set flush or retained_uncached",
        PQLINK_ERR_TOO_LATE => c"the link is already in use",
        PQLINK_ERR_FLASH => c"the flash has failed, or its store cannot be read",
        PQLINK_ERR_NOT_PROVISIONED => c"the device has not been provisioned",
        PQLINK_ERR_ASLEEP => c"the device waits for pqlink_link_resume",
        PQLINK_ERR_HARDWARE => c"the cryptographic hardware failed",
        PQLINK_ERR_SIGNATURE => c"the signature is not valid",
        PQLINK_ERR_TLS => c"the TLS connection has failed",
        PQLINK_ERR_TLS_PENDING => c"the TLS client has something to do first",
        _ => c"unknown status",
    }
}

/// Lets a function's body use `?`.
#[inline(always)]
pub(crate) fn run(body: impl FnOnce() -> Result<(), Status>) -> Status {
    body().err().unwrap_or(PQLINK_OK)
}

pub(crate) fn given<T>(pointer: Option<T>) -> Result<T, Status> {
    pointer.ok_or(PQLINK_ERR_ARGUMENT)
}
