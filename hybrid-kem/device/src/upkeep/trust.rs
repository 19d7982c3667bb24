//! Keeps the link's issuers, lists and credential equal to the store's, and moves it to a renewal.

use hybrid_kem::provider::Provider;
use hybrid_kem::storage::Storage;
use hybrid_kem::{Endpoint, KeySet, Pattern, RekeyPolicy, Suite};

use super::{Event, Upkeep};
use crate::store::{Span, State};
use crate::{Bootloader, Error, Flash};

/// How long a session under the old credential is left alone after the new one has failed.
const RENEWAL_RETRY: u32 = 6 * 3600 * 1000;

impl<'k, F: Flash, B: Bootloader, P: Provider> Upkeep<'k, F, B, P> {
    /// The key set to configure the link with.
    ///
    /// # Errors
    /// [`Error::NotProvisioned`], or if the key is not the store's.
    pub fn key_set(&self) -> Result<KeySet<'k, P>, Error> {
        self.key_set_of(self.store.state().credential)
    }

    fn key_set_of(&self, credential: Span) -> Result<KeySet<'k, P>, Error> {
        let key = self.key.clone().ok_or(Error::NotProvisioned)?;
        let suite = Suite::new(Pattern::Fleet, key.kem(), self.cipher);
        let keys = KeySet::fleet(
            suite,
            &self.store.root()?,
            key,
            self.store.lend(credential),
            None,
        )?;
        Ok(keys.verified_earlier())
    }

    /// Gives an endpoint that has this [`key_set`](Self::key_set) the store's issuers and lists, and no
    /// others. It hashes nothing and verifies nothing.
    ///
    /// # Errors
    /// If the endpoint has no room for them.
    pub fn attach<S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
    ) -> Result<(), Error> {
        if self.key.is_none() {
            return Ok(());
        }
        let issuers = self.store.state().issuers();
        let retired = |endpoint: &Endpoint<'k, P, S, R>| {
            endpoint
                .issuers()
                .find(|&id| issuers.clone().all(|it| it.id() != id))
        };
        while let Some(id) = retired(endpoint) {
            endpoint.distrust_issuer(id);
        }
        for issuer in issuers {
            let list = issuer.list.is_some().then(|| self.store.lend(issuer.list));
            endpoint.danger_restore_issuer(issuer.id(), self.store.lend(issuer.key), list)?;
        }
        self.linked = Some((self.store.epoch(), false));
        Ok(())
    }

    /// Commits a change that the link must follow.
    pub(super) fn change_trust(&mut self, state: State) -> Result<(), Error> {
        self.store.set_state(state)?;
        self.on_trust_changed();
        Ok(())
    }

    pub(super) fn on_trust_changed(&mut self) {
        // No store has an epoch of zero.
        self.linked = self.linked.map(|(_, is_next)| (0, is_next));
    }

    /// Until the renewal has worked, it and the old credential take turns at two handshakes each.
    /// Either may be the one that no gateway takes.
    fn wants_next(&self, has_session: bool) -> bool {
        let is_next = self.linked.is_some_and(|(_, is_next)| is_next);
        let turn = if has_session {
            is_next
        } else {
            self.progress.failures % 4 < 2
        };
        turn && self.store.state().next_credential.is_some()
    }

    /// Must follow every write to the store before the link is used, since a write may move the rest.
    pub(super) fn relink<S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
    ) -> Result<(), Error> {
        let has_session = endpoint.session(self.gateway).is_some();
        self.link_to(endpoint, self.wants_next(has_session))
    }

    fn link_to<S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        next: bool,
    ) -> Result<(), Error> {
        if self.key.is_none() || self.linked == Some((self.store.epoch(), next)) {
            return Ok(());
        }
        let state = self.store.state();
        let keys = self.key_set_of(if next {
            state.next_credential
        } else {
            state.credential
        })?;
        self.attach(endpoint)?;
        self.on_trust_changed();
        endpoint.renew_keys(self.gateway, keys)?;
        self.linked = Some((self.store.epoch(), next));
        Ok(())
    }

    /// A device whose wakes are too short to see a handshake fail must change turns too.
    pub(super) fn before_dialling(&mut self, is_boot: bool) -> Result<(), Error> {
        let mut state = *self.store.state();
        if is_boot && state.next_credential.is_some() {
            // Every other boot tries the renewal, so a session under the old credential is left alone.
            self.progress.failures = state.renewal_boots.wrapping_mul(2);
            self.progress.renewal_wait = RENEWAL_RETRY;
            state.renewal_boots = state.renewal_boots.wrapping_add(1);
            self.store.set_state(state)?;
        } else if !is_boot {
            self.progress.failures = self.progress.failures.wrapping_add(1);
        }
        Ok(())
    }

    /// Grows as handshakes fail, so that a caller can take its gateways' addresses in turn. During a
    /// renewal it grows more slowly, so that each gateway is shown both credentials.
    pub fn turn(&self) -> u8 {
        let is_renewing = self.store.state().next_credential.is_some();
        self.progress.failures / if is_renewing { 4 } else { 1 }
    }

    pub(super) fn renew<S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
    ) -> Result<Option<Event>, Error> {
        let mut state = *self.store.state();
        if self.came_up == Some(true) && state.next_credential.is_some() {
            state.credential = core::mem::take(&mut state.next_credential);
            self.change_trust(state)?;
            (self.came_up, self.linked) = (None, Some((0, false)));
            let renewed = self.store.credential().map(|it| it.claims().serial());
            return Ok(renewed.map(Event::CredentialRenewed));
        }
        self.came_up = None;
        // A handshake that is under way would pass for one under the new credential.
        let is_quiet = endpoint.session(self.gateway).is_some() && endpoint.handshakes() == 0;
        if state.next_credential.is_some() && self.progress.renewal_wait == 0 && is_quiet {
            self.progress.renewal_wait = RENEWAL_RETRY;
            self.progress.failures &= !3;
            endpoint.restart_session(self.gateway);
            self.link_to(endpoint, true)?;
        }
        Ok(None)
    }
}
