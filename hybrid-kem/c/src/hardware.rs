//! The callbacks through which a link reaches a chip's cryptographic engines.

use core::ffi::c_void;

use hybrid_kem::Kem;
use hybrid_kem::provider::{BackendError, Secret};

use crate::link::{Link, with_link};
use crate::memory::Bytes;
use crate::provider;
use crate::status::*;

/// From a hardware callback: a tag is wrong, or a key is malformed. 0 is success, and any other number
/// is a fault.
pub const PQLINK_HARDWARE_REJECTED: i32 = 1;
/// The most pieces that the `sha256` callback is given at once.
pub const PQLINK_HASH_PARTS: usize = 8;
/// The bytes by which a KEM engine knows a private key: its seed, or the number of a slot.
pub const PQLINK_KEM_HANDLE_SIZE: usize = 64;

/// ML-KEM-512: public keys of 800 bytes and ciphertexts of 768.
pub const PQLINK_KEM_512: u8 = 1;
/// ML-KEM-768: 1184 and 1088.
pub const PQLINK_KEM_768: u8 = 2;
/// ML-KEM-1024: 1568 and 1568.
pub const PQLINK_KEM_1024: u8 = 4;

/// A chip's engines. What is left NULL is done in software. A callback returns when its work is done,
/// so it must bound its own wait. Its buffers have any alignment.
#[repr(C)]
pub struct Hardware {
    /// Passed to each callback.
    pub context: *mut c_void,
    /// AES-256-GCM: encrypts `data` in place, and writes the tag. The key has 32 bytes, the nonce 12 and
    /// the tag 16. With this and the next, every build has the aesgcm suites.
    pub aes_gcm_seal: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            key: *const u8,
            nonce: *const u8,
            aad: Bytes,
            data: *mut u8,
            len: usize,
            tag: *mut u8,
        ) -> i32,
    >,
    /// Decrypts `data` in place, and compares the tag in constant time. After any failure the library
    /// erases `data`.
    pub aes_gcm_open: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            key: *const u8,
            nonce: *const u8,
            aad: Bytes,
            data: *mut u8,
            len: usize,
            tag: *const u8,
        ) -> i32,
    >,
    /// Writes the 32-byte SHA-256 hash of the parts, one after another. They may be empty, and may be
    /// secret, since the link builds its HMAC on this.
    pub sha256: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            parts: *const Bytes,
            count: usize,
            digest: *mut u8,
        ) -> i32,
    >,
    /// The PQLINK_KEM_ values that the next three callbacks serve, ORed together. The build must have
    /// those KEMs too, since they size its buffers.
    pub kems: u8,
    /// FIPS 203, algorithm 16, from the 64 bytes `d | z`. It writes the public key and a handle.
    pub kem_generate: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            kem: u8,
            seed: *const u8,
            public_key: *mut u8,
            handle: *mut u8,
        ) -> i32,
    >,
    /// Algorithm 17, with the 32 bytes `m`, after the key check of section 7.2. The secret has 32 bytes.
    pub kem_encapsulate: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            kem: u8,
            public_key: *const u8,
            m: *const u8,
            ciphertext: *mut u8,
            secret: *mut u8,
        ) -> i32,
    >,
    /// Algorithm 18, with its implicit rejection. The public key is the handle's own.
    pub kem_decapsulate: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            kem: u8,
            handle: *const u8,
            public_key: *const u8,
            ciphertext: *const u8,
            secret: *mut u8,
        ) -> i32,
    >,
    /// Erases the key behind a handle that `kem_generate` wrote. NULL if the handle is the key.
    pub kem_forget: Option<unsafe extern "C" fn(context: *mut c_void, handle: *const u8)>,
}

/// A private key that an engine holds.
pub(crate) struct Handle {
    hardware: &'static Hardware,
    bytes: Secret<PQLINK_KEM_HANDLE_SIZE>,
    /// The application's own keys outlive the library's use of them.
    generated: bool,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(forget) = self.hardware.kem_forget.filter(|_| self.generated) {
            // SAFETY: the application vouched for the callback.
            unsafe { forget(self.hardware.context, self.bytes.as_ptr()) }
        }
    }
}

impl Handle {
    pub(crate) fn lent(hardware: &'static Hardware, bytes: &[u8; PQLINK_KEM_HANDLE_SIZE]) -> Self {
        Self {
            hardware,
            bytes: bytes.into(),
            generated: false,
        }
    }

    pub(crate) fn decapsulate(
        &self,
        kem: Kem,
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        let (hardware, kem) = (self.hardware, sized(kem, public, Some(ciphertext))?);
        let decapsulate = offered(hardware.kem_decapsulate)?;
        // SAFETY: the application vouched for the callback, and `sized` for the lengths.
        outcome(unsafe {
            decapsulate(
                hardware.context,
                kem,
                self.bytes.as_ptr(),
                public.as_ptr(),
                ciphertext.as_ptr(),
                shared.as_mut_ptr(),
            )
        })
    }
}

fn offered<T>(callback: Option<T>) -> Result<T, BackendError> {
    callback.ok_or(BackendError::Unsupported)
}

fn outcome(answer: i32) -> Result<(), BackendError> {
    match answer {
        0 => Ok(()),
        PQLINK_HARDWARE_REJECTED => Err(BackendError::Rejected),
        _ => Err(BackendError::Fault),
    }
}

pub(crate) fn kem_number(kem: Kem) -> u8 {
    match kem {
        Kem::MlKem512 => PQLINK_KEM_512,
        Kem::MlKem768 => PQLINK_KEM_768,
        Kem::MlKem1024 => PQLINK_KEM_1024,
        _ => 0,
    }
}

/// The KEM's number, if the buffers are as long as a callback takes them to be.
fn sized(kem: Kem, public: &[u8], ciphertext: Option<&[u8]>) -> Result<u8, BackendError> {
    let fits = public.len() == kem.public_key_len()
        && ciphertext.is_none_or(|it| it.len() == kem.ciphertext_len());
    fits.then(|| kem_number(kem)).ok_or(BackendError::Rejected)
}

impl Hardware {
    pub(crate) fn has_kem(&self, kem: Kem) -> bool {
        self.kems & kem_number(kem) != 0
    }

    pub(crate) fn seal(
        &self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        let (mut tag, start, len) = ([0; 16], data.as_mut_ptr(), data.len());
        let sealed = offered(self.aes_gcm_seal).and_then(|seal| {
            let (key, nonce, tag) = (key.as_ptr(), nonce.as_ptr(), tag.as_mut_ptr());
            // SAFETY: the application vouched for the callback.
            outcome(unsafe { seal(self.context, key, nonce, aad.into(), start, len, tag) })
        });
        sealed.map(|()| tag).inspect_err(|_| data.fill(0))
    }

    pub(crate) fn open(
        &self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        let (start, len) = (data.as_mut_ptr(), data.len());
        let opened = offered(self.aes_gcm_open).and_then(|open| {
            let (key, nonce, tag) = (key.as_ptr(), nonce.as_ptr(), tag.as_ptr());
            // SAFETY: the application vouched for the callback.
            outcome(unsafe { open(self.context, key, nonce, aad.into(), start, len, tag) })
        });
        opened.inspect_err(|_| data.fill(0))
    }

    /// The hash of `prefix` and then `parts`.
    pub(crate) fn hash(
        &self,
        prefix: &[u8],
        parts: &[&[u8]],
        out: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        let (sha256, mut list) = (offered(self.sha256)?, [prefix.into(); PQLINK_HASH_PARTS]);
        let rest = offered(list.get_mut(1..=parts.len()))?;
        for (place, &part) in rest.iter_mut().zip(parts) {
            *place = part.into();
        }
        // SAFETY: the application vouched for the callback.
        let answer = unsafe {
            sha256(
                self.context,
                list.as_ptr(),
                1 + parts.len(),
                out.as_mut_ptr(),
            )
        };
        // A hash rejects nothing, and that error would pass for a wrong tag.
        outcome(answer).map_err(|_| BackendError::Fault)
    }

    pub(crate) fn generate(
        &'static self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Handle, BackendError> {
        let (generate, kem) = (offered(self.kem_generate)?, sized(kem, public, None)?);
        let mut handle = Handle::lent(self, &[0; _]);
        let (public, bytes) = (public.as_mut_ptr(), handle.bytes.as_mut_ptr());
        // SAFETY: the application vouched for the callback, and `sized` for the length.
        outcome(unsafe { generate(self.context, kem, seed.as_ptr(), public, bytes) })?;
        handle.generated = true;
        Ok(handle)
    }

    pub(crate) fn encapsulate(
        &self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        let encapsulate = offered(self.kem_encapsulate)?;
        let kem = sized(kem, public, Some(ciphertext))?;
        // SAFETY: the application vouched for the callback, and `sized` for the lengths.
        outcome(unsafe {
            encapsulate(
                self.context,
                kem,
                public.as_ptr(),
                random.as_ptr(),
                ciphertext.as_mut_ptr(),
                shared.as_mut_ptr(),
            )
        })
    }

    /// Refuses half an engine, and one that gives a wrong answer. A cipher that skipped the tag's
    /// check would otherwise work with every honest peer.
    pub(crate) fn check(&self) -> Result<(), Status> {
        let has_kem = self.kem_generate.is_some()
            && self.kem_encapsulate.is_some()
            && self.kem_decapsulate.is_some();
        let has_aes = self.aes_gcm_seal.is_some();
        if has_aes != self.aes_gcm_open.is_some() || has_kem != (self.kems != 0) {
            return Err(PQLINK_ERR_ARGUMENT);
        }
        let sound =
            (!has_aes || self.cipher_is_sound()) && (self.sha256.is_none() || self.hash_is_sound());
        sound.then_some(()).ok_or(PQLINK_ERR_HARDWARE)
    }

    /// Every input counts from zero. Drivers go wrong where a length is no whole number of words, and
    /// where there is no data, as in a handshake. OpenSSL made the tags.
    fn cipher_is_sound(&self) -> bool {
        self.gives::<37>(0x0820_c4b4_a24f_f3fb_ab8d_2598_f210_0f6e)
            && self.gives::<0>(0xbc75_706e_c324_c2ed_bec7_1b07_b5fe_f6d6)
    }

    fn gives<const LEN: usize>(&self, tag: u128) -> bool {
        let (key, nonce, aad, mut data) =
            (counting(), counting(), counting::<13>(), counting::<LEN>());
        let open =
            |data: &mut [u8], tag: u128| self.open(&key, &nonce, &aad, data, &tag.to_be_bytes());
        self.seal(&key, &nonce, &aad, &mut data) == Ok(tag.to_be_bytes())
            && (0..16).all(|byte| {
                open(&mut { data }, tag ^ 1 << (8 * byte)) == Err(BackendError::Rejected)
            })
            && open(&mut data, tag).is_ok()
            && data == counting()
    }

    fn hash_is_sound(&self) -> bool {
        let (bytes, mut digest) = (counting::<67>(), [0; 32]);
        let parts: [&[u8]; 3] = [&bytes[..5], &[], &bytes[5..]];
        self.hash(&[], &parts, &mut digest).is_ok() && digest == hybrid_kem_crypto::sha256(&parts)
    }
}

fn counting<const N: usize>() -> [u8; N] {
    core::array::from_fn(|i| i as u8)
}

/// Has the link use these engines, before it is configured. `hardware` must outlast it, unchanged.
/// The cipher and the hash are tried on a known answer first, and fail with PQLINK_ERR_HARDWARE.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_link_use_hardware(
    link: Option<&mut Link>,
    hardware: Option<&'static Hardware>,
) -> Status {
    with_link(link, |link| {
        if link.endpoint().peers().next().is_some() {
            return Err(PQLINK_ERR_TOO_LATE.into());
        }
        given(hardware)?.check()?;
        *link.provider_mut() = provider::with(hardware);
        Ok(())
    })
}
