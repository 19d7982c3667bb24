//! The settings and the algorithms of the TLS and DTLS client.

use core::ffi::{CStr, c_char, c_void};

use hybrid_kem_tls::provider::{self, Algorithms, BackendError, MlDsa, Signer};
use hybrid_kem_tls::{Calendar, Config, Identity, ServerName};

use crate::memory::{self, Bytes};
use crate::status::*;
use crate::tls::refusal;

/// cbindgen:ignore
pub(crate) type Provider = Algorithms<crate::software::Kems, Curve, Cipher, Verifier>;
#[cfg(feature = "mlkem768")]
type Curve = provider::X25519;
#[cfg(not(feature = "mlkem768"))]
type Curve = ();
#[cfg(feature = "aesgcm")]
type Cipher = provider::AnyCipher;
#[cfg(not(feature = "aesgcm"))]
type Cipher = provider::ChaCha;
/// cbindgen:ignore
#[cfg(feature = "p256")]
type Verifier = (MlDsa, provider::P256);
#[cfg(not(feature = "p256"))]
type Verifier = MlDsa;

/// The most anchors, and the most certificates of the client's.
pub const PQLINK_TLS_MAX_CERTIFICATES: usize = 4;

/// A client's key, which may be in a secure element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TlsSigner {
    /// Signs a message that has not been hashed, writes at most `max_len` bytes, and returns how
    /// many; or a negative number. It may not call the library.
    pub sign: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            message: *const u8,
            len: usize,
            signature: *mut u8,
        ) -> i32,
    >,
    /// Passed to `sign`.
    pub context: *mut c_void,
    /// The length of the longest signature.
    pub max_len: usize,
    /// Its TLS SignatureScheme: 0x0403 for ECDSA on P-256 in DER, 0x0904 for ML-DSA-44.
    pub scheme: u16,
}

/// The settings of a TLS or DTLS client. Give exactly one of `anchors`, `pins` and `psk`.
#[repr(C)]
pub struct TlsConfig {
    /// DTLS, and not TLS.
    pub datagrams: bool,
    /// A host name or IP address. It may be NULL unless there are anchors.
    pub server_name: *const c_char,
    /// The DER certificates to which the server's chain may lead.
    pub anchors: *const Bytes,
    /// Their number.
    pub anchor_count: usize,
    /// Seconds since 1970. Anchors need this or `danger_ignore_dates`.
    pub unix_time: u64,
    /// There is no clock, so no certificate ever expires.
    pub danger_ignore_dates: bool,
    /// SHA-256 hashes of trusted keys' SubjectPublicKeyInfo, 32 bytes each.
    pub pins: Bytes,
    /// A random pre-shared key of 16 to 64 bytes.
    pub psk: Bytes,
    /// The name under which the server knows it.
    pub psk_identity: Bytes,
    /// One application protocol to offer, or none.
    pub alpn: Bytes,
    /// The client's own DER certificates, its leaf first, or none.
    pub chain: *const Bytes,
    /// Their number.
    pub chain_count: usize,
    /// The leaf's key.
    pub signer: TlsSigner,
    /// The handshake buffer; docs/guides/tls.md says how long.
    pub buffer: *mut u8,
    /// Its size.
    pub buffer_size: usize,
    /// TLS: the buffer for one received record, of 1,280 bytes or more; 16,406 take any.
    pub record: *mut u8,
    /// Its size.
    pub record_size: usize,
    /// DTLS: the longest datagram to send, or 0 for 1,200.
    pub mtu: u16,
    /// DTLS: acknowledge parts of a flight, at which OpenSSL 4.1.0 aborts.
    pub partial_acks: bool,
}

impl TlsConfig {
    pub(crate) unsafe fn buffers(&self) -> Result<(&'static mut [u8], &'static mut [u8]), Status> {
        // SAFETY: the caller's promise.
        unsafe {
            Ok((
                memory::bytes_mut(self.buffer, self.buffer_size)?,
                memory::bytes_mut(self.record, self.record_size)?,
            ))
        }
    }
}

// SAFETY: the header lets one thread at a time use a client, and so its signer.
unsafe impl Send for TlsSigner {}

impl Signer for TlsSigner {
    fn scheme(&self) -> u16 {
        self.scheme
    }

    fn max_len(&self) -> usize {
        self.max_len
    }

    fn sign(&mut self, message: &[u8], signature: &mut [u8]) -> Result<usize, BackendError> {
        let sign = self
            .sign
            .filter(|_| signature.len() >= self.max_len)
            .ok_or(BackendError::Fault)?;
        // SAFETY: the caller of `pqlink_tls_init` vouched for the callback and its context.
        let len = unsafe {
            sign(
                self.context,
                message.as_ptr(),
                message.len(),
                signature.as_mut_ptr(),
            )
        };
        usize::try_from(len)
            .ok()
            .filter(|&len| len <= self.max_len)
            .ok_or(BackendError::Fault)
    }
}

/// cbindgen:ignore
type List = [&'static [u8]; PQLINK_TLS_MAX_CERTIFICATES];

/// C's arrays as the slices of slices that the client borrows.
pub(crate) struct Lists {
    anchors: List,
    chain: List,
    alpn: [&'static [u8]; 1],
    signer: TlsSigner,
}

impl Lists {
    pub(crate) unsafe fn new(config: &TlsConfig) -> Result<Self, Status> {
        let list = |start: *const Bytes, count| {
            let mut list = List::default();
            let slots = list.get_mut(..count).ok_or(PQLINK_ERR_CONFIG)?;
            // SAFETY: the caller's promise.
            let items = unsafe { memory::slice(start, count) }?;
            for (slot, item) in slots.iter_mut().zip(items) {
                // SAFETY: the caller's promise.
                *slot = unsafe { item.get() }?;
            }
            Ok::<_, Status>(list)
        };
        Ok(Self {
            anchors: list(config.anchors, config.anchor_count)?,
            chain: list(config.chain, config.chain_count)?,
            // SAFETY: the caller's promise.
            alpn: [unsafe { config.alpn.get() }?],
            signer: config.signer,
        })
    }

    /// `config` is the one that this was made from.
    pub(crate) unsafe fn settings(
        &'static mut self,
        config: &TlsConfig,
    ) -> Result<(Config<'static>, Option<Identity<'static>>), Status> {
        // SAFETY: the caller's promise.
        let (pins, psk, psk_identity) = unsafe {
            (
                config.pins.get()?,
                config.psk.get()?,
                config.psk_identity.get()?,
            )
        };
        // SAFETY: the caller's promise.
        let name =
            (!config.server_name.is_null()).then(|| unsafe { CStr::from_ptr(config.server_name) });
        let name = name
            .map(|it| ServerName::new(it.to_str().unwrap_or_default()))
            .transpose()
            .map_err(refusal)?;
        let calendar = match (config.unix_time, config.danger_ignore_dates) {
            (0, true) => Some(Calendar::DangerIgnoreDates),
            (seconds @ 1.., false) => Some(Calendar::UnixTime(seconds)),
            _ => None,
        };
        let settings = match (
            &self.anchors[..config.anchor_count],
            pins.as_chunks(),
            psk,
            name.zip(calendar),
        ) {
            (anchors @ [_, ..], ([], []), [], Some((name, calendar))) => {
                Config::chain(name, anchors, calendar)
            }
            ([], (pins, []), [], _) => Config::pinned(pins),
            ([], ([], []), psk, _) => Config::psk(psk_identity, psk),
            _ => return Err(PQLINK_ERR_CONFIG),
        };
        let mut settings = settings
            .map_err(refusal)?
            .with_partial_acks(config.partial_acks);
        if let Some(name) = name {
            settings = settings.with_server_name(name);
        }
        if config.alpn.len > 0 {
            settings = settings.with_alpn(&self.alpn).map_err(refusal)?;
        }
        if config.mtu > 0 {
            settings = settings.with_mtu(config.mtu).map_err(refusal)?;
        }
        let identity = match (&self.chain[..config.chain_count], self.signer.sign) {
            ([], None) => None,
            (chain, Some(_)) => Some(Identity::new(chain, &mut self.signer).map_err(refusal)?),
            (_, None) => return Err(PQLINK_ERR_CONFIG),
        };
        Ok((settings, identity))
    }
}
