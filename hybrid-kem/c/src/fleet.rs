//! Whom a link trusts under the fleet pattern.

use hybrid_kem::Instant;
use hybrid_kem::fleet::IssuerId;

use crate::link::{Link, with_link};
use crate::memory;
use crate::status::Status;

/// Trusts what this issuer signs; a link takes two. The key must outlast the link, unchanged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_trust_issuer(
    link: Option<&mut Link>,
    public_key: *const u8,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let public_key = unsafe { memory::slice(public_key, len) };
    with_link(link, |link| Ok(link.trust_issuer(public_key?).map(drop)?))
}

/// Forgets the issuer with this 8-byte id, and its revocation list. A session that rests on it ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_distrust_issuer(
    link: Option<&mut Link>,
    id: *const u8,
) -> Status {
    // SAFETY: the caller's promise.
    let id = unsafe { memory::array(id) };
    with_link(link, |link| {
        link.distrust_issuer(IssuerId::new(*id?));
        Ok(())
    })
}

/// Checks a trusted issuer's revocation list and puts it in force, unless a later one is. After
/// PQLINK_OK the link reads the list where it lies, until the next PQLINK_OK for the same issuer, so
/// write each new one to a second slot. A list that no longer parses there denies every peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_load_revocations(
    link: Option<&mut Link>,
    list: *const u8,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let list = unsafe { memory::slice(list, len) };
    with_link(link, |link| Ok(link.load_revocations(list?)?))
}

/// Says whether pqlink_link_load_revocations would take this list, before you write it to flash. The
/// link does not keep it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_link_check_revocations(
    link: Option<&mut Link>,
    list: *const u8,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let list = unsafe { memory::slice(list, len) };
    with_link(link, |link| Ok(link.check_revocations(list?)?))
}

/// Gives the link trusted calendar time. Until then, no credential expires.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_set_unix_time(
    link: Option<&mut Link>,
    now: u64,
    unix_seconds: u64,
) -> Status {
    with_link(link, |link| {
        link.set_unix_time(Instant::from_millis(now), unix_seconds);
        Ok(())
    })
}
