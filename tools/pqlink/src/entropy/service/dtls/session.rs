//! One DTLS 1.3 peer on OpenSSL, which is given datagrams and touches no socket.

use std::ffi::{c_int, c_long};
use std::io::{self, ErrorKind, Read, Write};
use std::ptr::null_mut;

use anyhow::{Context, Result, bail, ensure};
use foreign_types::ForeignTypeRef;
use openssl::error::ErrorStack;
use openssl::ex_data::Index;
use openssl::pkey::PKey;
use openssl::ssl::{
    self, ErrorCode, Ssl, SslContext, SslMethod, SslOptions, SslSessionCacheMode, SslStream,
};
use openssl::x509::X509;

use super::records;
use crate::identity::Identity;

/// The longest datagram that is sent.
const MTU: u32 = 1200;
/// The data that fits one: a record adds its header, its type and its tag.
pub(super) const ROOM: usize = MTU as usize - 5 - 1 - 16;

// The host's `openssl.cnf` is loaded even by a vendored library, so nothing is left to a default.
const POST_QUANTUM: &str =
    "MLKEM512:MLKEM768:MLKEM1024:X25519MLKEM768:SecP256r1MLKEM768:SecP384r1MLKEM1024";
/// A second tuple, which serves only a client that supports nothing in the first.
const CLASSICAL: &str = "/X25519:P-256:P-384";
const SIGNATURES: &str = "mldsa44:mldsa65:mldsa87:ecdsa_secp256r1_sha256:ecdsa_secp384r1_sha384:\
    ecdsa_secp521r1_sha512:ed25519:rsa_pss_rsae_sha256:rsa_pss_rsae_sha384";
/// All have the 16-byte tag on which [`records::without_acks`] relies.
const CIPHERS: &str = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:\
    TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_CCM_SHA256";

// The `openssl` crate has no names for these.
const DTLS1_3_VERSION: c_long = 0xfefc;
const DTLS_CTRL_HANDLE_TIMEOUT: c_int = 74;

/// What a peer must echo to show that it receives at its address. OpenSSL keeps state from the
/// first ClientHello on, so this can be random and end with the handshake: there is no key to rotate.
struct Cookie {
    bytes: [u8; 16],
    echoed: bool,
}

pub(in super::super) struct Acceptor {
    context: SslContext,
    cookie: Index<Ssl, Cookie>,
}

impl Acceptor {
    pub(in super::super) fn new(identity: &Identity, allow_classical: bool) -> Result<Self> {
        let mut context = SslContext::builder(SslMethod::dtls_server())?;
        #[allow(unsafe_code)]
        // SAFETY: the context is live, and this control takes a number and no pointer.
        let set = unsafe {
            let control = openssl_sys::SSL_CTRL_SET_MIN_PROTO_VERSION;
            openssl_sys::SSL_CTX_ctrl(context.as_ptr(), control, DTLS1_3_VERSION, null_mut())
        };
        ensure!(set == 1, "{} has no DTLS 1.3", openssl::version::version());
        let classical = if allow_classical { CLASSICAL } else { "" };
        context.set_groups_list(&format!("{POST_QUANTUM}{classical}"))?;
        context.set_sigalgs_list(SIGNATURES)?;
        context.set_ciphersuites(CIPHERS)?;
        context.set_options(SslOptions::NO_QUERY_MTU | SslOptions::COOKIE_EXCHANGE);
        context.set_session_cache_mode(SslSessionCacheMode::OFF);
        context.set_num_tickets(0)?;

        let (leaf, issuers) = (identity.certified.cert.split_first()).context("no certificate")?;
        context.set_certificate(&*X509::from_der(leaf)?)?;
        for issuer in issuers {
            context.add_extra_chain_cert(X509::from_der(issuer)?)?;
        }
        context.set_private_key(&*PKey::private_key_from_der(identity.key.secret_der())?)?;

        let cookie = Ssl::new_ex_index::<Cookie>()?;
        context.set_stateless_cookie_generate_cb(move |ssl, out| {
            let bytes = ssl.ex_data(cookie).ok_or_else(ErrorStack::get)?.bytes;
            out[..bytes.len()].copy_from_slice(&bytes);
            Ok(bytes.len())
        });
        context.set_stateless_cookie_verify_cb(move |ssl, echo| {
            ssl.ex_data_mut(cookie).is_some_and(|cookie| {
                let own = &cookie.bytes;
                cookie.echoed = echo.len() == own.len() && openssl::memcmp::eq(echo, own);
                cookie.echoed
            })
        });
        Ok(Self {
            context: context.build(),
            cookie,
        })
    }

    pub(super) fn session(&self) -> Result<Session> {
        let (mut ssl, mut bytes) = (Ssl::new(&self.context)?, [0; 16]);
        getrandom::fill(&mut bytes)?;
        let echoed = false;
        ssl.set_ex_data(self.cookie, Cookie { bytes, echoed });
        ssl.set_mtu(MTU)?;
        Ok(Session {
            stream: SslStream::new(ssl, Wire::default())?,
            cookie: self.cookie,
            allowance: 0,
        })
    }
}

pub(super) struct Session {
    stream: SslStream<Wire>,
    cookie: Index<Ssl, Cookie>,
    /// The bytes that may still go to an address that has not echoed the cookie.
    allowance: usize,
}

impl Session {
    pub(super) fn is_validated(&self) -> bool {
        let cookie = self.stream.ssl().ex_data(self.cookie);
        cookie.is_some_and(|cookie| cookie.echoed)
    }

    /// Returns whether the handshake is over.
    pub(super) fn handshake(&mut self, datagram: &[u8]) -> Result<bool> {
        // RFC 9147 section 5.1 recommends this bound.
        self.allowance = self.allowance.saturating_add(3 * datagram.len());
        self.stream.get_mut().arrived = records::without_acks(datagram);
        Ok(unless_waiting(self.stream.accept())?.is_some())
    }

    pub(super) fn feed(&mut self, datagram: &[u8]) {
        self.stream.get_mut().arrived = datagram.to_vec();
    }

    /// The length of the next record's data. Fails once the peer has closed.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Result<Option<usize>> {
        unless_waiting(self.stream.ssl_read(buffer))
    }

    /// What cannot be sealed is lost, and the next read says why.
    pub(super) fn write(&mut self, data: &[u8]) {
        _ = self.stream.ssl_write(data);
    }

    pub(super) fn close(&mut self) {
        _ = self.stream.shutdown();
    }

    /// Sends the last flight again if its timer has run out. Returns false after too many times.
    pub(super) fn retransmit(&mut self) -> bool {
        let ssl = self.stream.ssl().as_ptr();
        #[allow(unsafe_code)]
        // SAFETY: the connection is live and borrowed mutably, and this control takes no argument.
        let status = unsafe { openssl_sys::SSL_ctrl(ssl, DTLS_CTRL_HANDLE_TIMEOUT, 0, null_mut()) };
        // The thread's error queue would otherwise be blamed on the next peer.
        ErrorStack::get();
        status >= 0
    }

    pub(super) fn take_datagrams(&mut self) -> Vec<Vec<u8>> {
        let mut datagrams = std::mem::take(&mut self.stream.get_mut().leaving);
        if !self.is_validated() {
            datagrams.retain(|datagram| {
                let left = self.allowance.checked_sub(datagram.len());
                left.inspect(|&left| self.allowance = left).is_some()
            });
        }
        datagrams
    }
}

fn unless_waiting<T>(outcome: Result<T, ssl::Error>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.code() == ErrorCode::WANT_READ => Ok(None),
        Err(error) => {
            let first = error.ssl_error().and_then(|stack| stack.errors().first());
            bail!(first.and_then(|it| it.reason()).unwrap_or("closed"))
        }
    }
}

/// One datagram a call, each way.
#[derive(Default)]
struct Wire {
    arrived: Vec<u8>,
    leaving: Vec<Vec<u8>>,
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match std::mem::take(&mut self.arrived).as_slice() {
            [] => Err(ErrorKind::WouldBlock.into()),
            mut datagram => datagram.read(buffer),
        }
    }
}

impl Write for Wire {
    fn write(&mut self, datagram: &[u8]) -> io::Result<usize> {
        self.leaving.push(datagram.to_vec());
        Ok(datagram.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
