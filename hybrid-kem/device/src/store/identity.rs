//! The device's key, its credential and whom it trusts: what may enter the store, and what comes out.

use hybrid_kem::fleet::{Credential, IssuerId, RevocationList};
use hybrid_kem::provider::Provider;
use hybrid_kem::{Kem, NodeId, Root, StaticKey};

use super::{Issuer, Span, State, Store};
use crate::manifest::{Change, Manifest, is_issuer_key, is_update_key};
use crate::provision::Bundle;
use crate::wire::{Held, Holdings};
use crate::{Error, Flash};

impl<F: Flash> Store<F> {
    /// The id in the device's credential, once it has been provisioned.
    pub fn id(&self) -> Option<NodeId> {
        Some(self.credential()?.claims().id())
    }

    /// The credential that last brought a session up, or with which the device was provisioned.
    pub fn credential(&self) -> Option<Credential<'_>> {
        Credential::parse(self.bytes(self.state().credential)).ok()
    }

    /// The KEM and the public half of the device's key, once it has one.
    pub fn public_key(&self) -> Option<(Kem, &[u8])> {
        self.key_parts().map(|(kem, _, public)| (kem, public))
    }

    fn key_parts(&self) -> Option<(Kem, &[u8; 64], &[u8])> {
        let (&kem, rest) = self.bytes(self.state().identity).split_first()?;
        let (seed, public) = rest.split_first_chunk()?;
        Some((Kem::from_byte(kem)?, seed, public))
    }

    /// The device's key pair. On the small back end this takes no KEM operation.
    ///
    /// # Errors
    /// [`Error::NotProvisioned`], or if the provider lacks the key's KEM.
    pub fn key<P: Provider>(&self, provider: &mut P) -> Result<StaticKey<P>, Error> {
        let (kem, seed, public) = self.key_parts().ok_or(Error::NotProvisioned)?;
        Ok(StaticKey::restore(provider, kem, seed, public)?)
    }

    pub(crate) fn root(&self) -> Result<Root, Error> {
        let root = self.bytes(self.state().root).try_into();
        Ok(Root::shared(root.map_err(|_| Error::NotProvisioned)?)?)
    }

    /// Gives a store without a key the one that has this seed.
    ///
    /// # Errors
    /// [`Error::OtherKey`] if it has another. Also if the seed is blank, or the flash fails.
    pub fn set_key<P: Provider>(
        &mut self,
        provider: &mut P,
        kem: Kem,
        seed: &[u8; 64],
    ) -> Result<(), Error> {
        let key = StaticKey::from_seed(provider, kem, seed)?;
        if let Some(held) = self.public_key() {
            return (held == (kem, key.public_key()))
                .then_some(())
                .ok_or(Error::OtherKey);
        }
        let identity = self.add(&[&[kem as u8], seed, key.public_key()])?;
        self.set_state(State {
            identity,
            ..*self.state()
        })
    }

    /// Takes a [`Bundle`] for the store's key, whole or not at all.
    ///
    /// # Errors
    /// [`Error::AlreadyProvisioned`], if any part of it does not verify, or if the flash fails.
    pub fn provision(&mut self, provider: &mut impl Provider, bundle: &[u8]) -> Result<(), Error> {
        if self.id().is_some() {
            return Err(Error::AlreadyProvisioned);
        }
        let blob = self.add(&[bundle])?;
        self.install(provider, blob)
    }

    /// As [`provision`](Self::provision), for a bundle that is already in the flash.
    pub(crate) fn install(
        &mut self,
        provider: &mut impl Provider,
        bundle: Span,
    ) -> Result<(), Error> {
        let (bundle, mut state) = (Bundle::parse(self.bytes(bundle))?, *self.state());
        Root::shared(bundle.root.try_into().map_err(|_| Error::Malformed)?)?;
        for (index, &key) in bundle.issuers.iter().enumerate() {
            if !is_issuer_key(key) || state.issuer_mut(IssuerId::of(key)).is_some() {
                return Err(Error::Malformed);
            }
            state.issuers[index] = Issuer::new(IssuerId::of(key), self.span_of(key));
        }
        for &bytes in &bundle.lists {
            let list = RevocationList::parse(bytes)?;
            let issuer = state.issuer_mut(list.issuer()).ok_or(Error::UntrustedKey)?;
            list.verify(provider, self.bytes(issuer.key))?;
            issuer.set_list(self.span_of(bytes), self.flash.bytes());
        }
        for (place, &key) in state.update_keys.iter_mut().zip(&bundle.update_keys) {
            *place = is_update_key(key)
                .then(|| self.span_of(key))
                .ok_or(Error::Malformed)?;
        }
        self.verify_credential(provider, &state, bundle.credential)?;
        (state.root, state.credential) =
            (self.span_of(bundle.root), self.span_of(bundle.credential));
        drop(bundle);
        self.set_state(state)
    }

    /// Gives a store that has no update key this one. Later keys come only in signed updates.
    ///
    /// # Errors
    /// If it is no ML-DSA public key, or the flash fails.
    #[doc(hidden)]
    pub fn set_first_update_key(&mut self, key: &[u8]) -> Result<(), Error> {
        if !is_update_key(key) {
            return Err(Error::Malformed);
        } else if self.update_keys().next().is_some() {
            return Ok(());
        }
        let (key, mut state) = (self.add(&[key])?, *self.state());
        state.update_keys[0] = key;
        self.set_state(state)
    }

    /// The public keys under which the device takes updates.
    pub fn update_keys(&self) -> impl Iterator<Item = &[u8]> {
        let spans = self.state().update_keys.iter().filter(|it| it.is_some());
        spans.map(|&span| self.bytes(span))
    }

    /// Takes a revocation list that has come by some other way than the link.
    ///
    /// # Errors
    /// [`Error::NotNewer`], if it does not verify, or if the flash fails.
    pub fn offer_list(&mut self, provider: &mut impl Provider, list: &[u8]) -> Result<(), Error> {
        let issuer = self.check_list(provider, list)?;
        let list = self.add(&[list])?;
        self.set_list(issuer, list)
    }

    /// Takes a credential that has come by some other way than the link, in place of the present one.
    ///
    /// # Errors
    /// As for [`offer_list`](Self::offer_list).
    pub fn offer_credential(
        &mut self,
        provider: &mut impl Provider,
        credential: &[u8],
    ) -> Result<(), Error> {
        self.check_renewal(provider, credential)?;
        let (credential, next_credential) = (self.add(&[credential])?, Span::NONE);
        self.set_state(State {
            credential,
            next_credential,
            ..*self.state()
        })
    }

    pub(crate) fn set_list(&mut self, issuer: IssuerId, list: Span) -> Result<(), Error> {
        let mut state = *self.state();
        let issuer = state.issuer_mut(issuer).ok_or(Error::UntrustedKey)?;
        issuer.set_list(list, self.flash.bytes());
        self.set_state(state)
    }

    /// Returns the issuer of a list that may replace the one in the store.
    pub(crate) fn check_list(
        &self,
        provider: &mut impl Provider,
        bytes: &[u8],
    ) -> Result<IssuerId, Error> {
        let list = RevocationList::parse(bytes)?;
        let issuer = self.state().issuers().find(|it| it.id() == list.issuer());
        let issuer = issuer.ok_or(Error::UntrustedKey)?;
        if issuer.list.is_some() {
            list.check_succeeds(&RevocationList::parse(self.bytes(issuer.list))?)?;
        }
        list.verify(provider, self.bytes(issuer.key))?;
        Ok(issuer.id())
    }

    /// Whether this credential may follow the device's newest.
    pub(crate) fn check_renewal(
        &self,
        provider: &mut impl Provider,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let (new, old) = (
            Credential::parse(bytes)?,
            self.credential().ok_or(Error::NotProvisioned)?,
        );
        self.holdings()
            .ok_or(Error::NotProvisioned)?
            .check_credential((&new).into())?;
        if new.claims().id() != old.claims().id()
            || !new.claims().role().permits(old.claims().role())
        {
            return Err(Error::WrongHolder);
        }
        // It would turn an update that retires its issuer into a lock-out.
        let pending = Manifest::parse(self.bytes(self.state().update.manifest));
        if pending.is_ok_and(|it| {
            it.changes()
                .any(|it| it == Change::RetireIssuer(new.issuer()))
        }) {
            return Err(Error::Revoked);
        }
        self.verify_credential(provider, self.state(), bytes)
    }

    fn verify_credential(
        &self,
        provider: &mut impl Provider,
        state: &State,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let (credential, (kem, key)) = (
            Credential::parse(bytes)?,
            self.public_key().ok_or(Error::NotProvisioned)?,
        );
        let (claims, issuer) = (
            credential.claims(),
            state.issuers().find(|it| it.id() == credential.issuer()),
        );
        let issuer = issuer.ok_or(Error::UntrustedKey)?;
        let list = RevocationList::parse(self.bytes(issuer.list)).ok();
        if claims.kem() != kem {
            return Err(Error::WrongHolder);
        } else if list.is_some_and(|it| {
            it.denies_serial(claims.serial()) || claims.generation() < it.min_generation()
        }) {
            return Err(Error::Revoked);
        }
        Ok(credential.verify(provider, self.bytes(issuer.key), key)?)
    }

    /// Looks for decay in the lists: one that has lost an entry would let a revoked gateway in. A
    /// signature would show no more, since whoever can write a list can replace its key.
    pub(crate) fn check_lists(&self) -> Result<(), Error> {
        for issuer in self.state().issuers().filter(|it| it.list.is_some()) {
            if issuer.checksum != issuer.checksum_in(self.flash.bytes()) {
                return Err(Error::Damaged);
            }
        }
        Ok(())
    }

    pub(crate) fn holdings(&self) -> Option<Holdings> {
        let state = self.state();
        let next = Credential::parse(self.bytes(state.next_credential)).ok();
        let version = |list| {
            RevocationList::parse(self.bytes(list))
                .ok()
                .map(|it| it.version())
        };
        Some(Holdings {
            credential: Held::from(&next.or(self.credential())?),
            renewing: next.is_some(),
            issuers: state
                .issuers
                .map(|it| it.key.is_some().then(|| (it.id(), version(it.list)))),
        })
    }
}
