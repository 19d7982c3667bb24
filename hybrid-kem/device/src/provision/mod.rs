//! Giving a device its identity over a serial line.
//!
//! The device makes its key, and the production line reads the public half and writes a [`Bundle`]
//! back. The line is trusted: whoever reaches an empty device first owns it, and the fleet's root
//! crosses in clear. A device that has been provisioned refuses.
//!
//! [`Memory::provision`](crate::Memory::provision) runs a [`Provisioner`] on a transport.

mod bundle;
mod exchange;

use hybrid_kem::provider::{Provider, Secret};
use hybrid_kem::{Kem, NodeId};
use rand_core::TryCryptoRng;

pub use self::bundle::Bundle;
pub use self::exchange::{MAX_REPLY_LEN, MAX_REQUEST_LEN, Reply, Request, WRITE_LEN};
use crate::store::Span;
use crate::{Error, Flash, Store};

/// The device's side of provisioning, without any I/O.
pub struct Provisioner {
    id: NodeId,
    /// Where the bundle is going, and how much of it has come.
    bundle: Option<(Span, u32)>,
    has_installed: bool,
}

impl Provisioner {
    /// Makes the device's key, unless it has one. Its secret half never leaves the store.
    ///
    /// # Errors
    /// If the generator or the flash fails, or the provider lacks `kem`.
    #[inline(never)]
    pub fn start<F: Flash, P: Provider, G: TryCryptoRng + ?Sized>(
        store: &mut Store<F>,
        provider: &mut P,
        (id, kem): (NodeId, Kem),
        rng: &mut G,
    ) -> Result<Self, Error> {
        if store.public_key().is_none() {
            let mut seed = Secret::<64>::ZERO;
            rng.try_fill_bytes(&mut *seed).map_err(|_| Error::Random)?;
            store.set_key(provider, kem, &seed)?;
        }
        Ok(Self {
            id,
            bundle: None,
            has_installed: false,
        })
    }

    /// The reply to a datagram from the line, unless that is noise.
    #[inline(never)]
    pub fn answer<'o, F: Flash>(
        &mut self,
        store: &mut Store<F>,
        provider: &mut impl Provider,
        datagram: &[u8],
        out: &'o mut [u8; MAX_REPLY_LEN],
    ) -> Option<&'o [u8]> {
        let reply = match (Request::parse(datagram)?, store.id()) {
            (Request::Install, Some(id)) if self.has_installed => Ok(Reply::Installed(id)),
            (_, Some(_)) => Err(Error::AlreadyProvisioned),
            (Request::Identify, None) => {
                let (id, (kem, public_key)) = (self.id, store.public_key()?);
                self.bundle = None;
                Ok(Reply::Identity {
                    id,
                    kem,
                    public_key,
                })
            }
            (
                Request::Write {
                    total,
                    offset,
                    bytes,
                },
                None,
            ) => {
                let written = self.write(store, total, offset, bytes);
                written
                    .inspect_err(|_| self.bundle = None)
                    .map(Reply::Written)
            }
            (Request::Install, None) => self.install(store, provider).map(Reply::Installed),
        };
        reply.unwrap_or_else(Reply::Refused).encode(out)
    }

    fn write<F: Flash>(
        &mut self,
        store: &mut Store<F>,
        total: u32,
        offset: u32,
        bytes: &[u8],
    ) -> Result<u32, Error> {
        let (blob, written) = match &mut self.bundle {
            Some(bundle) => bundle,
            None if offset == 0 => self.bundle.insert((store.reserve(total)?, 0)),
            None => return Ok(0),
        };
        if blob.len != total || bytes.len() != WRITE_LEN.min(total.saturating_sub(offset) as usize)
        {
            return Err(Error::Malformed);
        } else if offset == *written {
            store.fill(*blob, offset, bytes)?;
            *written += bytes.len() as u32;
        }
        Ok(*written)
    }

    fn install<F: Flash>(
        &mut self,
        store: &mut Store<F>,
        provider: &mut impl Provider,
    ) -> Result<NodeId, Error> {
        let whole = self.bundle.filter(|(blob, written)| blob.len == *written);
        store.install(provider, whole.ok_or(Error::Malformed)?.0)?;
        self.has_installed = true;
        store.id().ok_or(Error::NotProvisioned)
    }
}

impl core::fmt::Debug for Provisioner {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Provisioner")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
