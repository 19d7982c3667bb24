//! The ClientHello (RFC 8446, section 4.1.2; RFC 9147, section 5.3).

use crate::config::Trust;
use crate::error::require;
use crate::provider::{Aead, Group, Provider, algorithms};
use crate::wire::extension::*;
use crate::wire::{Protocol, Writer};
use crate::{Config, ConfigError};

/// The length of the `binders` vector that ends a ClientHello with one PSK.
pub(super) const BINDERS_LEN: usize = 2 + 1 + 32;
/// No more signature algorithms than this are offered.
const MAX_SCHEMES: usize = 12;

/// All that the client offers, which bounds what the server may choose.
pub(super) struct Offer<'a> {
    pub(super) config: Config<'a>,
    pub(super) protocol: Protocol,
    pub(super) random: [u8; 32],
    /// The configured choices that the back ends have, each once, in order.
    groups: [Option<Group>; Group::ALL.len()],
    ciphers: [Option<Aead>; Aead::ALL.len()],
    schemes: [u16; MAX_SCHEMES],
    scheme_count: usize,
    /// The group for which a share is sent.
    pub(super) share: Option<Group>,
    /// The cipher that a HelloRetryRequest named, if one came.
    pub(super) retried: Option<Aead>,
    pub(super) binder: [u8; 32],
}

impl<'a> Offer<'a> {
    /// Offers nothing yet.
    pub(super) const fn new(config: Config<'a>, protocol: Protocol) -> Self {
        Self {
            config,
            protocol,
            random: [0; 32],
            groups: [None; Group::ALL.len()],
            ciphers: [None; Aead::ALL.len()],
            schemes: [0; MAX_SCHEMES],
            scheme_count: 0,
            share: None,
            retried: None,
            binder: [0; 32],
        }
    }

    /// Narrows the configuration to what `provider` can do.
    pub(super) fn choose<P: Provider>(&mut self, provider: &mut P) -> Result<(), ConfigError> {
        let groups = self.config.groups.iter();
        for &group in groups.filter(|&&it| provider.has_group(it)) {
            add(&mut self.groups, group);
        }
        let ciphers = self.config.ciphers.iter();
        for &cipher in ciphers.filter(|&&it| provider.has_cipher(it)) {
            add(&mut self.ciphers, cipher);
        }
        for (scheme, algorithm) in self.schemes.iter_mut().zip(algorithms(provider.verifier())) {
            *scheme = algorithm.scheme;
            self.scheme_count += 1;
        }
        self.share = Some(self.groups[0].ok_or(ConfigError::NoGroup)?);
        require(self.ciphers[0].is_some(), ConfigError::NoCipher)?;
        let can_verify = self.config.is_psk() || self.scheme_count > 0;
        require(can_verify, ConfigError::NoVerifier)
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = Group> {
        self.groups.iter().filter_map(|&group| group)
    }

    pub(super) fn ciphers(&self) -> impl Iterator<Item = Aead> {
        self.ciphers.iter().filter_map(|&cipher| cipher)
    }

    pub(super) fn schemes(&self) -> &[u16] {
        self.schemes.get(..self.scheme_count).unwrap_or_default()
    }

    /// The start of the handshake buffer is set aside for the longest share. A cookie follows it.
    pub(super) fn share_room(&self) -> usize {
        self.groups().map(Group::share_len).fold(0, usize::max)
    }

    /// Whether the ClientHello has this extension.
    pub(super) fn has(&self, extension: u16) -> bool {
        match extension {
            SUPPORTED_VERSIONS | SUPPORTED_GROUPS | KEY_SHARE | RECORD_SIZE_LIMIT => true,
            SERVER_NAME => self.config.host_name().is_some(),
            MAX_FRAGMENT_LENGTH => self.config.fragment_code().is_some(),
            ALPN => !self.config.alpn.is_empty(),
            CONNECTION_ID => self.protocol == Protocol::Dtls,
            SIGNATURE_ALGORITHMS => !self.config.is_psk(),
            PRE_SHARED_KEY | PSK_KEY_EXCHANGE_MODES => self.config.is_psk(),
            _ => false,
        }
    }

    /// Writes the body. `kept` is the key share's room, and after it any cookie.
    pub(super) fn write(&self, kept: &[u8], out: &mut Writer<'_>) {
        out.u16(self.protocol.legacy_version());
        out.bytes(&self.random);
        // No session id, and so none of the disguise of appendix D.4.
        out.opaque(1, &[]);
        if self.protocol == Protocol::Dtls {
            // `legacy_cookie`.
            out.opaque(1, &[]);
        }
        out.vector(2, &|out| self.ciphers().for_each(|it| out.u16(suite(it))));
        // The null compression method.
        out.opaque(1, &[0]);
        out.vector(2, &|out| {
            self.write_key_exchange(kept, out);
            self.write_options(out);
            self.write_authentication(out);
        });
    }

    fn write_key_exchange(&self, kept: &[u8], out: &mut Writer<'_>) {
        let version = self.protocol.version().to_be_bytes();
        out.extension(SUPPORTED_VERSIONS, &|out| out.opaque(1, &version));
        // The cookie goes before the share: a stateless server looks for it in the first fragment.
        if let Some(cookie @ [_, ..]) = kept.get(self.share_room()..) {
            out.extension(COOKIE, &|out| out.opaque(2, cookie));
        }
        out.extension(SUPPORTED_GROUPS, &|out| {
            out.vector(2, &|out| self.groups().for_each(|it| out.u16(it.code())));
        });
        out.extension(KEY_SHARE, &|out| {
            out.vector(2, &|out| {
                if let Some(group) = self.share {
                    out.u16(group.code());
                    out.opaque(2, kept.get(..group.share_len()).unwrap_or_default());
                }
            });
        });
    }

    fn write_options(&self, out: &mut Writer<'_>) {
        let config = &self.config;
        if let Some(name) = config.host_name() {
            const HOST_NAME: u8 = 0;
            out.extension(SERVER_NAME, &|out| {
                out.vector(2, &|out| {
                    out.u8(HOST_NAME);
                    out.opaque(2, name);
                });
            });
        }
        if self.has(ALPN) {
            out.extension(ALPN, &|out| {
                out.vector(2, &|out| {
                    config.alpn.iter().for_each(|it| out.opaque(1, it))
                });
            });
        }
        out.extension(RECORD_SIZE_LIMIT, &|out| out.u16(config.record_size_limit));
        if let Some(code) = config.fragment_code() {
            out.extension(MAX_FRAGMENT_LENGTH, &|out| out.u8(code));
        }
        if self.has(CONNECTION_ID) {
            // RFC 9146, section 3: an empty id says that we will send one, and need none ourselves.
            out.extension(CONNECTION_ID, &|out| out.opaque(1, &[]));
        }
    }

    fn write_authentication(&self, out: &mut Writer<'_>) {
        let Trust::Psk { identity, .. } = self.config.trust else {
            return out.extension(SIGNATURE_ALGORITHMS, &|out| {
                out.vector(2, &|out| self.schemes().iter().for_each(|&it| out.u16(it)));
            });
        };
        const PSK_DHE_KE: u8 = 1;
        out.extension(PSK_KEY_EXCHANGE_MODES, &|out| out.opaque(1, &[PSK_DHE_KE]));
        // Section 4.2.11: this extension is the last, and an external key's age is zero.
        out.extension(PRE_SHARED_KEY, &|out| {
            out.vector(2, &|out| {
                out.opaque(2, identity);
                out.number(4, 0);
            });
            out.vector(2, &|out| out.opaque(1, &self.binder));
        });
    }
}

/// The `CipherSuite` of a cipher with SHA-256 (appendix B.4).
pub(crate) const fn suite(aead: Aead) -> u16 {
    match aead {
        Aead::Aes128Gcm => 0x1301,
        Aead::ChaCha20Poly1305 => 0x1303,
    }
}

fn add<T: Copy + PartialEq>(list: &mut [Option<T>], item: T) {
    if let Some(slot) = list
        .iter_mut()
        .find(|slot| slot.is_none_or(|it| it == item))
    {
        *slot = Some(item);
    }
}
