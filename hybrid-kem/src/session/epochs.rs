//! The three epochs of a session, and which of them a record belongs to.

use super::epoch::{Epoch, Parts};
use crate::Instant;
use crate::config::Span;
use crate::context::Context;
use crate::provider::{BackendError, CipherBackend};
use crate::time::Since;

/// `K` is a loaded cipher key. Only `current` keeps its keys loaded: the other two epochs see a
/// handful of records, and an idle peer should not pay for their key schedules.
pub(crate) struct Epochs<K> {
    current: Epoch,
    send_key: K,
    receive_key: K,
    previous: Option<Previous>,
    next: Option<Epoch>,
}

/// The epoch before `current`, or the last epoch of a session that this one replaced.
pub(crate) struct Previous {
    epoch: Epoch,
    /// This node's id for the replaced session.
    replaced_sid: Option<u32>,
    /// Since the first valid record in `current`.
    lingering: Option<Since>,
}

/// The epoch that a record's header selects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Which {
    Previous,
    Current,
    Next,
}

impl Previous {
    /// The session's own previous epoch, as a snapshot of version 1 holds it.
    pub(super) fn new(epoch: Epoch, lingering: Option<Since>) -> Self {
        Self {
            epoch,
            replaced_sid: None,
            lingering,
        }
    }

    fn ends_at(&self, context: &Context) -> Instant {
        let lingered = self
            .lingering
            .map_or(Instant::NEVER, |it| context.when(it, Span::Linger));
        lingered.min(self.epoch.ends_at(context))
    }
}

fn load<C: CipherBackend>(
    backend: &mut C,
    epoch: &Epoch,
) -> Result<(C::Key, C::Key), BackendError> {
    let send = backend.load(epoch.cipher, &epoch.keys.send)?;
    Ok((send, backend.load(epoch.cipher, &epoch.keys.receive)?))
}

impl<K> Epochs<K> {
    pub(crate) fn load<C: CipherBackend<Key = K>>(
        backend: &mut C,
        current: &Epoch,
    ) -> Result<Self, BackendError> {
        let (send_key, receive_key) = load(backend, current)?;
        Ok(Self {
            current: current.clone(),
            send_key,
            receive_key,
            previous: None,
            next: None,
        })
    }

    pub(crate) fn current(&self) -> &Epoch {
        &self.current
    }

    pub(super) fn current_mut(&mut self) -> &mut Epoch {
        &mut self.current
    }

    pub(crate) fn send_key(&self) -> &K {
        &self.send_key
    }

    pub(crate) fn receive_key(&self) -> &K {
        &self.receive_key
    }

    pub(crate) fn next(&self) -> Option<&Epoch> {
        self.next.as_ref()
    }

    pub(super) fn set_next(&mut self, next: Option<Epoch>) {
        self.next = next;
    }

    /// The current epoch as it is kept once another has taken its place: able only to receive.
    #[inline(never)]
    pub(super) fn retire(&self, replaced_sid: Option<u32>) -> Previous {
        let mut previous = Previous {
            epoch: self.current.clone(),
            replaced_sid,
            lingering: None,
        };
        (previous.epoch.keys.send, previous.epoch.keys.chain) = ([0; 32], [0; 32]);
        previous
    }

    pub(super) fn set_previous(&mut self, previous: Option<Previous>) {
        self.previous = previous;
    }

    /// Makes `epoch` current.
    pub(super) fn switch<C: CipherBackend<Key = K>>(
        &mut self,
        backend: &mut C,
        epoch: &Epoch,
    ) -> Result<(), BackendError> {
        (self.send_key, self.receive_key) = load(backend, epoch)?;
        self.previous = Some(self.retire(None));
        (self.current, self.next) = (epoch.clone(), None);
        Ok(())
    }

    /// The session id under which a replaced session still receives.
    pub(super) fn replaced_sid(&self) -> Option<u32> {
        self.previous.as_ref()?.replaced_sid
    }

    /// Until when this session's own previous epoch is held.
    pub(super) fn previous_until(&self, context: &Context) -> Instant {
        let own = self
            .previous
            .as_ref()
            .filter(|it| it.replaced_sid.is_none());
        own.map_or(context.now, |previous| previous.ends_at(context))
    }

    /// The living epoch with this number: of this session if `live`, and else of the replaced one.
    #[inline]
    pub(super) fn select(
        &self,
        live: bool,
        number: u16,
        context: &Context,
    ) -> Option<(Which, &Epoch)> {
        if live && number == self.current.number {
            return Some((Which::Current, &self.current));
        }
        let next = self
            .next
            .as_ref()
            .filter(|next| live && number == next.number);
        if let Some(next) = next.filter(|next| next.ends_at(context) > context.now) {
            return Some((Which::Next, next));
        }
        let previous = self.previous.as_ref()?;
        let matches = previous.replaced_sid.is_none() == live && previous.epoch.number == number;
        (matches && previous.ends_at(context) > context.now)
            .then_some((Which::Previous, &previous.epoch))
    }

    #[inline]
    pub(crate) fn open<C: CipherBackend<Key = K>>(
        &self,
        backend: &mut C,
        which: Which,
        counter: u32,
        record: &mut Parts<'_>,
    ) -> Result<(), BackendError> {
        match (which, &self.previous, &self.next) {
            (Which::Current, ..) => record.open(
                backend,
                &self.receive_key,
                &crate::suite::nonce(self.current.cipher, counter),
            ),
            (Which::Previous, Some(it), _) => it.epoch.open_once(backend, counter, record),
            (Which::Next, _, Some(next)) => next.open_once(backend, counter, record),
            _ => Err(BackendError::Rejected),
        }
    }

    pub(super) fn get_mut(&mut self, which: Which) -> Option<&mut Epoch> {
        match which {
            Which::Previous => self.previous.as_mut().map(|previous| &mut previous.epoch),
            Which::Current => Some(&mut self.current),
            Which::Next => self.next.as_mut(),
        }
    }

    /// The peer has been heard in `current`, so `previous` has a short while left (rule 5).
    pub(super) fn start_linger(&mut self, now: Instant) {
        if let Some(previous) = &mut self.previous {
            previous.lingering = Some(Since::now(now));
        }
    }

    /// When the first of the epochs ends.
    pub(super) fn deadline(&self, context: &Context) -> Instant {
        let previous = self
            .previous
            .as_ref()
            .map_or(Instant::NEVER, |it| it.ends_at(context));
        let next = self
            .next
            .as_ref()
            .map_or(Instant::NEVER, |it| it.ends_at(context));
        self.current.ends_at(context).min(previous).min(next)
    }

    /// Wipes `previous` and `next` if their time is over.
    pub(super) fn expire(&mut self, context: &Context) {
        if self
            .previous
            .as_ref()
            .is_some_and(|it| it.ends_at(context) <= context.now)
        {
            self.previous = None;
        }
        if self
            .next
            .as_ref()
            .is_some_and(|it| it.ends_at(context) <= context.now)
        {
            self.next = None;
        }
    }
}
