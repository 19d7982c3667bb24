//! An update's way from its manifest, through the slot and a trial, to being installed or rolled back.

use hybrid_kem::fleet::{Credential, IssuerId};
use hybrid_kem::messages::{Memory, Messages};
use hybrid_kem::provider::{HashBackend, Provider};
use hybrid_kem::storage::Storage;
use hybrid_kem::{Endpoint, RekeyPolicy};

use super::progress::Wear;
use super::{Event, Upkeep, tell};
use crate::flash::Chunk;
use crate::manifest::{Change, KeyId, Manifest, Summary, UpdateId};
use crate::store::{Issuer, Span, State, Update};
use crate::wire::{Document, Fetch, MAX_FETCH_LEN, Refused, Stage, Status, Uplink};
use crate::{Activation, Bootloader, Error, Flash, WRITE_UNIT};

/// How long a reset waits for the last messages to leave.
const FAREWELL: u32 = 10_000;

impl<F: Flash, B: Bootloader, P: Provider> Upkeep<'_, F, B, P> {
    fn update(&self) -> &Update {
        &self.store.state().update
    }

    fn set_update(&mut self, update: Update) -> Result<(), Error> {
        self.store.set_state(State {
            update,
            ..*self.store.state()
        })
    }

    /// Whether this image is new, and has yet to bring the link up. It must then dial, and not resume.
    pub fn is_on_trial(&self) -> bool {
        self.update().stage == Stage::Ready && self.update().id.version == self.firmware.version
    }

    /// Whether the device must stay awake, although the link and the messages are idle.
    pub fn is_busy(&self) -> bool {
        self.update().stage == Stage::Ready
            && !self.has_asked_for_reset
            && self.progress.update_wait > 0
    }

    pub(super) fn wake_update(&mut self, is_boot: bool) {
        self.has_asked_for_reset = false;
        if is_boot {
            self.progress.image_len = self.update().checkpoint;
        }
        // Each start of a new image has a whole trial, since it stays awake until that is decided.
        let trial = self
            .firmware
            .trial
            .as_millis()
            .try_into()
            .unwrap_or(u32::MAX);
        self.progress.update_wait = if self.is_on_trial() { trial } else { 0 };
    }

    pub(super) fn status(&self) -> Status<'_> {
        let update = self.update();
        Status {
            product: self.firmware.product,
            running: self.firmware.version.max(update.installed),
            rolled_back: update.rolled_back,
            stage: self
                .store
                .update_keys()
                .next()
                .map_or(Stage::Disabled, |_| update.stage),
            update: update.id,
            offset: self.progress.image_len,
        }
    }

    pub(super) fn fetch(&self) -> Option<Fetch> {
        let (update, offset) = (self.update(), self.progress.image_len);
        let len = update.size.saturating_sub(offset).min(MAX_FETCH_LEN);
        // A pass over the slot is paid for with its first write.
        let is_affordable = offset > 0 || self.progress.wait_for(Wear::Image) == 0;
        (update.stage == Stage::Downloading && len > 0 && is_affordable).then_some(Fetch {
            update: update.id,
            offset,
            len,
        })
    }

    fn update_key(&self, id: KeyId) -> Result<&[u8], Error> {
        (self.store.update_keys().find(|key| KeyId::of(key) == id)).ok_or(Error::UntrustedKey)
    }

    pub(super) fn check_summary(&self, summary: &Summary<'_>) -> Result<(), Error> {
        self.status().check(summary)?;
        self.update_key(summary.key)?;
        (summary.size <= self.bootloader.capacity())
            .then_some(())
            .ok_or(Error::TooLarge)
    }

    pub(super) fn take_manifest(&mut self, blob: Span) -> Result<(), Error> {
        let manifest = Manifest::parse(self.store.bytes(blob))?;
        let summary = manifest.summary();
        self.check_summary(&summary)?;
        manifest.verify(self.update_key(summary.key)?)?;
        self.after_changes(&manifest)?;
        let (id, size) = (summary.id(), summary.size);
        // Two good manifests could be replayed in turn for ever.
        if self.update().stage == Stage::Downloading && id.version <= self.update().id.version {
            self.progress.charge(Wear::Document);
        }
        self.set_update(Update {
            stage: Stage::Downloading,
            is_activated: false,
            manifest: blob,
            id,
            size,
            checkpoint: 0,
            ..*self.update()
        })?;
        self.begin_pass();
        Ok(())
    }

    fn begin_pass(&mut self) {
        (self.progress.image_len, self.progress.owes_fetch) = (0, true);
        if let wait @ 1.. = self.progress.wait_for(Wear::Image) {
            self.report_after(wait);
        }
    }

    /// Only what continues the slot is taken, so each of its bytes is written once in a pass.
    pub(super) fn wants_image(&self, update: UpdateId, offset: u32, len: u32) -> bool {
        let is_whole_units = (len as usize).is_multiple_of(WRITE_UNIT) && len > 0;
        self.fetch().is_some_and(|it| {
            (it.update, it.offset) == (update, offset)
                && (len == it.len || len < it.len && is_whole_units)
        })
    }

    pub(super) fn write_image(&mut self, mut data: &[u8], is_last: bool) -> Result<(), Error> {
        let page = self.bootloader.page_len();
        while !data.is_empty() {
            let at = self.progress.image_len;
            let len = data.len().min(Chunk::LEN - at as usize % Chunk::LEN);
            let part = data.split_off(..len).unwrap_or_default();
            if at == 0 {
                self.afford(Wear::Image)?;
            }
            // After a failure the page has to be erased again.
            self.progress.image_len = at - at % page;
            if at.is_multiple_of(page) {
                self.bootloader.erase(at)?;
            }
            self.bootloader.write(at, Chunk::of(part).units(len))?;
            let checkpoint = at + len as u32;
            self.progress.image_len = checkpoint;
            if checkpoint.is_multiple_of(page.max(MAX_FETCH_LEN)) {
                self.set_update(Update {
                    checkpoint,
                    ..*self.update()
                })?;
            }
        }
        self.progress.owes_fetch |= is_last;
        Ok(())
    }

    pub(super) fn advance_update<S: Storage, R: RekeyPolicy, M: Memory>(
        &mut self,
        endpoint: &mut Endpoint<'_, P, S, R>,
        messages: &mut Messages<M>,
    ) -> Result<Option<Event>, Error> {
        let update = *self.update();
        match update.stage {
            Stage::Downloading if update.id.version <= self.firmware.version => {
                // It has been installed by other means.
                self.set_update(Update {
                    stage: Stage::Idle,
                    manifest: Span::NONE,
                    ..update
                })
                .map(|()| None)
            }
            Stage::Downloading if update.size == 0 => self.install(),
            Stage::Downloading if self.progress.image_len >= update.size => {
                self.hand_over(endpoint.provider_mut(), messages)
            }
            Stage::Ready if self.has_asked_for_reset => Ok(None),
            Stage::Ready if self.is_on_trial() => match endpoint.session(self.gateway) {
                Some(_) => self.bootloader.confirm().and_then(|()| self.install()),
                None if self.progress.update_wait > 0 => Ok(None),
                None => self.bootloader.reject().map(|()| self.ask_for_reset()),
            },
            // The power failed between the two commits of `hand_over`.
            Stage::Ready if !update.is_activated && !self.bootloader.is_unconfirmed()? => {
                self.hand_over(endpoint.provider_mut(), messages)
            }
            // The bootloader has had its turn, so this image says another version than it was signed with.
            Stage::Ready if !self.has_activated && self.bootloader.is_unconfirmed()? => {
                self.bootloader.reject().map(|()| self.ask_for_reset())
            }
            Stage::Ready if self.bootloader.is_unconfirmed()? => {
                let has_left = !self.progress.owes_status && messages.status().unsettled == 0;
                Ok((has_left || self.progress.update_wait == 0)
                    .then(|| self.ask_for_reset())
                    .flatten())
            }
            Stage::Ready => {
                let (stage, rolled_back) = (Stage::RolledBack, update.id.version);
                self.set_update(Update {
                    stage,
                    manifest: Span::NONE,
                    rolled_back,
                    ..update
                })?;
                self.progress.owes_status = true;
                Ok(Some(Event::UpdateRolledBack(rolled_back)))
            }
            _ => Ok(None),
        }
    }

    fn ask_for_reset(&mut self) -> Option<Event> {
        self.has_asked_for_reset = true;
        Some(Event::UpdateReady)
    }

    /// Checks what is in the slot, not what was sent there, and gives it to the bootloader.
    fn hand_over<M: Memory>(
        &mut self,
        provider: &mut P,
        messages: &mut Messages<M>,
    ) -> Result<Option<Event>, Error> {
        let update = *self.update();
        let digest = Manifest::parse(self.store.bytes(update.manifest))?
            .summary()
            .digest;
        if self.hash_slot(provider.hash(), update.size)? != digest {
            self.set_update(Update {
                stage: Stage::Downloading,
                checkpoint: 0,
                ..update
            })?;
            self.begin_pass();
            let (document, error) = (Document::Update, Error::BadImage);
            let refused = Refused {
                document,
                number: update.id.version,
                error,
            };
            tell(messages, Uplink::Refused(refused));
            return Ok(Some(Event::Refused(refused)));
        }
        // The new image must find that it is on trial, so this comes before the bootloader is told.
        self.set_update(Update {
            stage: Stage::Ready,
            ..update
        })?;
        self.progress.refund(Wear::Image);
        if self.bootloader.activate(update.size)? == Activation::Done {
            return self.install();
        }
        self.has_activated = true;
        self.set_update(Update {
            is_activated: true,
            ..*self.update()
        })?;
        (self.progress.owes_status, self.progress.update_wait) = (true, FAREWELL);
        Ok(None)
    }

    fn hash_slot(&mut self, hash: &mut P::Hash, len: u32) -> Result<[u8; 32], Error> {
        let (mut state, mut chunk, mut digest) = (hash.begin()?, Chunk::erased(), [0; 32]);
        for at in (0..len).step_by(Chunk::LEN) {
            let len = Chunk::LEN.min((len - at) as usize);
            self.bootloader.read(at, chunk.units(len))?;
            hash.update(&mut state, &chunk.units(len)[..len])?;
        }
        hash.digest(&state, &mut digest)?;
        Ok(digest)
    }

    fn install(&mut self) -> Result<Option<Event>, Error> {
        let manifest = Manifest::parse(self.store.bytes(self.update().manifest))?;
        let mut state = self.after_changes(&manifest)?;
        let installed = state.update.id.version;
        state.update = Update {
            stage: Stage::Installed,
            manifest: Span::NONE,
            installed,
            ..state.update
        };
        self.change_trust(state)?;
        self.progress.update_wait = 0;
        // A new issuer may have a list and a credential waiting.
        self.progress.owe_reports();
        Ok(Some(Event::UpdateInstalled(installed)))
    }

    /// The state with the manifest's changes made. A new key stays where it lies in the manifest.
    fn after_changes(&self, manifest: &Manifest<'_>) -> Result<State, Error> {
        let (store, mut state) = (&self.store, *self.store.state());
        let is_key = |span: &Span, id| span.is_some() && KeyId::of(store.bytes(*span)) == id;
        for change in manifest.changes() {
            match change {
                Change::AddIssuer(key) if state.issuer_mut(IssuerId::of(key)).is_none() => {
                    let place = state.issuers.iter_mut().find(|it| !it.key.is_some());
                    *place.ok_or(Error::TooManyKeys)? =
                        Issuer::new(IssuerId::of(key), store.span_of(key));
                }
                Change::RetireIssuer(id) => {
                    let place = state.issuers().position(|it| it.id() == id);
                    if let Some(index) = place {
                        state.issuers[index] = Issuer::default();
                        state.issuers[index..].rotate_left(1);
                    }
                }
                Change::AddUpdateKey(key)
                    if !state
                        .update_keys
                        .iter()
                        .any(|it| is_key(it, KeyId::of(key))) =>
                {
                    let place = state.update_keys.iter_mut().find(|it| !it.is_some());
                    *place.ok_or(Error::TooManyKeys)? = store.span_of(key);
                }
                Change::RetireUpdateKey(id) => {
                    state
                        .update_keys
                        .iter_mut()
                        .filter(|it| is_key(it, id))
                        .for_each(|it| *it = Span::NONE);
                }
                Change::AddIssuer(_) | Change::AddUpdateKey(_) => {}
            }
        }
        let credentials =
            [state.credential, state.next_credential].map(|it| Credential::parse(store.bytes(it)));
        let is_trusted =
            |it: &Credential<'_>| state.issuers().any(|issuer| issuer.id() == it.issuer());
        let has_way_in = credentials.iter().flatten().all(is_trusted)
            && state.update_keys.iter().any(|it| it.is_some());
        has_way_in.then_some(state).ok_or(Error::LockOut)
    }
}
