//! Static key pairs, and key sets.

use core::ffi::{c_char, c_void};

use hybrid_kem::fleet::IssuerId;
use hybrid_kem::{ConfigError, KeySet, Pattern, Retained, Root, StaticKey, Suite};

use crate::hardware::{Handle, Hardware};
use crate::memory::{self, Bytes};
use crate::provider::{self, KemSecret, Provider};
use crate::report::Detail;
use crate::status::*;

/// Bytes enough for a key pair, in any build.
pub const PQLINK_STATIC_KEY_SIZE: usize = 1680;
const _: () = assert!(memory::needed::<Key>() <= PQLINK_STATIC_KEY_SIZE);

/// This node's static key pair, for the pinned and fleet patterns.
pub struct Key(StaticKey<Provider>);

/// A suite and its long-term keys. Set the fields that the suite does not use to zero.
///
/// The link keeps `key`, `peer_key` and `credential` where they are, as in flash: they must stay
/// valid and unchanged until it is wiped, or a later pqlink_link_configure gives PQLINK_OK. It copies
/// the rest.
#[repr(C)]
pub struct Keys {
    /// Such as "psk-mlkem512-chacha".
    pub suite: *const c_char,
    /// 32 bytes from `pqlink keygen`: the pre-shared key, or the root that filters strangers.
    pub root: *const u8,
    /// pinned, fleet: only these two nodes know the root. A pre-shared key is always private.
    pub private_root: bool,
    /// pinned, fleet: this node's key pair.
    pub key: *const Key,
    /// pinned: the peer's public key.
    pub peer_key: *const u8,
    /// Its length.
    pub peer_key_len: usize,
    /// fleet: this node's credential.
    pub credential: *const u8,
    /// Its length.
    pub credential_len: usize,
    /// fleet: the 8-byte id of the dialled peer's issuer, or NULL for this node's own issuer.
    pub peer_issuer: *const u8,
    /// fleet: the retained RAM that is about to be resumed, or NULL. If its session came up under this
    /// key set, the credential's signature is not checked again, which saves a sleeper that work.
    pub retained: *mut u8,
}

impl Keys {
    pub(crate) unsafe fn load(&self) -> Result<KeySet<'static, Provider>, Detail> {
        // SAFETY: the caller's promise, which for the last three is that they outlast the link.
        let (suite, root, issuer, key, peer_key, credential) = unsafe {
            (
                memory::parse::<Suite>(self.suite)??,
                memory::array(self.root)?,
                memory::array(self.peer_issuer).ok(),
                given(self.key.as_ref()).map(|key| &key.0),
                memory::slice(self.peer_key, self.peer_key_len)?,
                memory::slice(self.credential, self.credential_len)?,
            )
        };
        let root = if self.private_root || suite.pattern() == Pattern::Psk {
            Root::private(root)
        } else {
            Root::shared(root)
        }?;
        let keys = match suite.pattern() {
            Pattern::Psk => KeySet::psk(suite, &root),
            Pattern::Pinned if cfg!(feature = "pinned") => {
                KeySet::pinned(suite, &root, key?, peer_key)
            }
            Pattern::Fleet if cfg!(feature = "fleet") => KeySet::fleet(
                suite,
                &root,
                key?,
                credential,
                issuer.copied().map(IssuerId::new),
            ),
            _ => Err(ConfigError::Unsupported),
        }?;
        // SAFETY: the caller's promise. The memory is only read, so no cache matters.
        Ok(
            match unsafe { self.retained.cast::<[u8; Retained::LEN]>().as_mut() } {
                Some(memory) if cfg!(feature = "fleet") => {
                    Retained::uncached(memory).vouch_for(keys)
                }
                _ => keys,
            },
        )
    }
}

/// Derives a key pair in `memory` from its 64-byte `seed`, in one KEM operation. `kem` is
/// "mlkem512", "mlkem768" or "mlkem1024".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_static_key_init(
    key: Option<&mut *mut Key>,
    memory: *mut c_void,
    size: usize,
    kem: *const c_char,
    seed: *const u8,
) -> Status {
    // SAFETY: the caller's promise.
    let (kem, seed) = unsafe { (memory::parse(kem), memory::array(seed)) };
    let build = || {
        let kem = kem?.map_err(|_| PQLINK_ERR_CONFIG)?;
        let key = StaticKey::from_seed(&mut provider::with(None), kem, seed?);
        key.map(Key).map_err(|why| Detail::from(why).status())
    };
    // SAFETY: the caller's promise.
    run(|| unsafe { memory::place(key, memory, size, build) })
}

/// Takes a key pair that a KEM engine or a secure element holds, by its PQLINK_KEM_HANDLE_SIZE bytes of
/// `handle`, and tests it in two KEM operations. `hardware` must outlast the key, and is never asked
/// to forget it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_static_key_from_handle(
    key: Option<&mut *mut Key>,
    memory: *mut c_void,
    size: usize,
    kem: *const c_char,
    hardware: Option<&'static Hardware>,
    handle: *const u8,
    public_key: Bytes,
) -> Status {
    // SAFETY: the caller's promise.
    let (kem, handle, public_key) =
        unsafe { (memory::parse(kem), memory::array(handle), public_key.get()) };
    let build = || {
        let kem = kem?.map_err(|_| PQLINK_ERR_CONFIG)?;
        let engine = given(hardware.filter(|it| it.has_kem(kem)))?;
        let secret = KemSecret::Engine(kem, Handle::lent(engine, handle?));
        let key = StaticKey::from_handle(&mut provider::with(hardware), kem, secret, public_key?);
        key.map(Key).map_err(|why| Detail::from(why).status())
    };
    // SAFETY: the caller's promise.
    run(|| unsafe { memory::place(key, memory, size, build) })
}

/// The public key, which lies inside `key`, and its length; NULL if either argument is.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_static_key_public(
    key: Option<&Key>,
    len: Option<&mut usize>,
) -> *const u8 {
    key.zip(len).map_or(core::ptr::null(), |(key, len)| {
        *len = key.0.public_key().len();
        key.0.public_key().as_ptr()
    })
}

/// Erases a key pair that no link uses any longer. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_static_key_wipe(key: *mut Key) {
    // SAFETY: the caller's promise.
    unsafe { memory::wipe(key) }
}

/// Decodes a file of `pqlink keygen` into the 32 bytes at `root`, in constant time: 64 hex digits,
/// with any white space around them. Anything else is PQLINK_ERR_CONFIG, and leaves zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_root_from_hex(
    root: *mut u8,
    text: *const c_char,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let (root, text) = unsafe {
        (
            memory::bytes_mut(root, 32),
            memory::slice(text.cast::<u8>(), len),
        )
    };
    run(|| {
        let (root, text) = (root?, text?);
        // Windows editors put a byte-order mark first.
        let digits = text
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(text)
            .trim_ascii();
        if digits.len() != 64 || base16ct::mixed::decode(digits, root).is_err() {
            root.fill(0);
            return Err(PQLINK_ERR_CONFIG);
        }
        Ok(())
    })
}
