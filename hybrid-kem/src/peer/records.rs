//! One peer's packet path: sealing and opening records, and telling the policy about them.

use super::PeerLink;
use crate::context::Context;
use crate::node::Node;
use crate::provider::{BackendError, Provider};
use crate::session::{Binding, Parts, Which};
use crate::storage::Storage;
use crate::wire::{Control, Header, RecordType};
use crate::{
    Address, DownReason, DropReason, Event, Instant, OVERHEAD, Observation, RekeyPolicy, SendError,
};

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> PeerLink<'k, P, S, R> {
    /// Writes the header of a record of `len` bytes and spends its nonce. Returns the nonce, and
    /// whether a timer or an exchange changed.
    #[inline]
    pub(crate) fn spend(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        kind: RecordType,
        buffer: &mut [u8],
        len: usize,
    ) -> Result<([u8; 12], bool), SendError> {
        let session = self.session.as_mut().filter(|it| it.closing().is_none());
        let session = session.ok_or(SendError::NotConnected)?;
        if len > session.max_data() {
            return Err(SendError::TooLong);
        }
        let record = buffer.get_mut(..len + OVERHEAD).and_then(Parts::of);
        let spent = session.spend(
            kind,
            &mut record.ok_or(SendError::BufferTooSmall)?,
            &node.context,
        );
        let nonce = spent.map_err(|reason| {
            self.end_session(node, reason);
            SendError::NotConnected
        })?;
        node.stats.records_sent += 1;
        node.stats.bytes_sent += len as u64;
        Ok((
            nonce,
            self.after_data(len, kind == RecordType::Data, &node.context),
        ))
    }

    /// Returns whether a timer or an exchange changed, which the usual record does not. `sending` is
    /// for plain records: the message layer notices silence by itself.
    #[inline]
    fn after_data(&mut self, len: usize, sending: bool, context: &Context) -> bool {
        let reason = self
            .settings
            .policy
            .observe(context.reading(), Observation::Record(len + OVERHEAD));
        (self.session.as_mut())
            .is_some_and(|it| it.ask_for_rekey(reason) | it.start_exchange(sending, context))
    }

    /// Tells the policy of something that, unlike a valid record, starts an exchange only if the
    /// policy asks for a rekey.
    pub(super) fn tell_policy(&mut self, observation: Observation, context: &Context) {
        let reason = self.settings.policy.observe(context.reading(), observation);
        if let Some(session) = &mut self.session
            && session.ask_for_rekey(reason)
        {
            session.start_exchange(false, context);
        }
    }

    pub(crate) fn lend_policy<T>(
        &mut self,
        lend: impl FnOnce(&mut R) -> T,
        node: &Node<'k, P, S, R>,
    ) -> T {
        let outcome = lend(&mut self.settings.policy);
        self.set_limits(node);
        self.tell_policy(Observation::Tick, &node.context);
        outcome
    }

    /// When the policy wants to be asked again.
    #[inline]
    pub(crate) fn policy_deadline(&self, context: &Context) -> Instant {
        let waiting = self.session.as_ref().is_some_and(|it| !it.rekey().is_due());
        let deadline = self.settings.policy.next_deadline().filter(|_| waiting);
        deadline.map_or(Instant::NEVER, |at| context.to_own(at))
    }

    /// Opens a record in place, and acts on it. Returns whether a timer or an exchange changed.
    #[inline]
    pub(crate) fn on_record(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        from: Address,
        header: &Header,
        record: &mut Parts<'_>,
    ) -> Result<bool, DropReason> {
        let which = self.select(node, header, record.data.len())?;
        let epochs = self
            .session
            .as_ref()
            .ok_or(DropReason::UnknownSession)?
            .epochs();
        let verdict = epochs.open(node.provider.cipher(), which, header.counter, record);
        self.on_verdict(node, which, from, header, verdict, record.data)
    }

    /// Finds a record's epoch, if the record could be valid there.
    #[inline]
    pub(crate) fn select(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        header: &Header,
        len: usize,
    ) -> Result<Which, DropReason> {
        let session = self.session.as_ref().ok_or(DropReason::UnknownSession)?;
        if let Some(reason) = session.hard_limit(&node.context) {
            self.end_session(node, reason);
            return Err(DropReason::UnknownSession);
        }
        let selected = session.select(header, len, &node.context);
        if selected == Err(DropReason::Replayed) {
            self.tell_policy(Observation::Replay, &node.context);
        }
        selected
    }

    /// Acts on the cipher's verdict. Only a record that passes it changes more than counters.
    /// Returns whether a timer or an exchange changed.
    #[inline]
    pub(crate) fn on_verdict(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        mut which: Which,
        from: Address,
        header: &Header,
        verdict: Result<(), BackendError>,
        data: &mut [u8],
    ) -> Result<bool, DropReason> {
        if let Err(error) = verdict {
            return Err(self.reject(which, error, &node.context));
        } else if which == Which::Next {
            self.promote(node).inspect_err(|_| data.fill(0))?;
            which = Which::Current;
        }
        let session = self.session.as_mut().ok_or(DropReason::UnknownSession)?;
        let live = header.sid == session.binding().local_sid;
        let changed = session.on_valid(which, header, from, &node.context);
        if changed && which == Which::Current {
            self.cancel_attempt(node);
        }
        if header.control {
            // A session that was replaced receives only data.
            if live {
                self.on_control(node, which, data);
            }
            return Ok(true);
        }
        node.stats.records_received += 1;
        node.stats.bytes_received += data.len() as u64;
        Ok(changed | self.after_data(data.len(), false, &node.context))
    }

    #[cold]
    fn reject(&mut self, which: Which, error: BackendError, context: &Context) -> DropReason {
        let (BackendError::Rejected, Some(session)) = (error, &mut self.session) else {
            return DropReason::Backend;
        };
        session.count_forgery(which);
        self.tell_policy(Observation::BadTag, context);
        DropReason::BadTag
    }

    /// Any other plaintext, or one from the wrong role, is a valid record with no further effect.
    fn on_control(&mut self, node: &mut Node<'k, P, S, R>, which: Which, plaintext: &[u8]) {
        let current = which == Which::Current;
        match (Control::parse(plaintext), &mut self.session) {
            (Some(Control::Confirm), Some(session)) => session.owe_ack(),
            (Some(Control::Request), Some(session)) if current => session.on_request(),
            (Some(Control::Rekey { epoch, piece }), _) if current => {
                self.on_rekey_fragment(node, epoch, &piece)
            }
            (Some(Control::Missing { epoch, lacking }), _) if current => {
                self.on_rekey_missing(node, epoch, &lacking)
            }
            (Some(Control::Ack(terms)), Some(session)) => session.on_terms(terms),
            (Some(Control::Padding(len)), Some(session)) => session.on_padding(len),
            (Some(Control::SizeAck(size)), Some(session)) => {
                let widened = session.on_size_ack(size);
                widened.then(|| node.emit(self.settings.id, Event::PathMtu(size)));
            }
            (Some(Control::Close), _) => self.end_session(node, DownReason::ClosedByPeer),
            _ => {}
        }
        if let Some(session) = &mut self.session {
            session.start_exchange(false, &node.context);
        }
    }

    /// Writes the session's next control record or QUERY. Returns where it goes, and its length.
    pub(crate) fn write_control(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        out: &mut [u8],
    ) -> Option<(Address, usize)> {
        let session = self.session.as_mut()?;
        if let Some(query) = session.take_query(self.settings.id, &node.context) {
            let &Binding {
                address, key_set, ..
            } = session.binding();
            let len = crate::bytes::put(out, 0, &query.encode());
            self.sign(node.provider.hash(), out.get_mut(..len)?, Some(key_set))?;
            return Some((address, len));
        }
        let (control, closing) = (
            session.take_control(node.takes_messages, &mut node.context)?,
            session.closing(),
        );
        let sealed = self.seal_control(node, Parts::control(&control, out)?);
        if let Some(reason) = closing {
            self.end_session(node, reason);
        }
        sealed
    }

    pub(crate) fn seal_control(
        &mut self,
        node: &mut Node<'k, P, S, R>,
        mut record: Parts<'_>,
    ) -> Option<(Address, usize)> {
        let session = self.session.as_mut()?;
        match session.spend(RecordType::Control, &mut record, &node.context) {
            Ok(nonce) => {
                record
                    .seal(node.provider.cipher(), session.epochs().send_key(), &nonce)
                    .ok()?;
                Some((session.binding().address, record.len()))
            }
            Err(reason) => {
                self.end_session(node, reason);
                None
            }
        }
    }
}
