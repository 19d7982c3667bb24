//! The packet path: sealing and opening records.

use super::{Endpoint, Received, Transmit};
use crate::provider::{BackendError, Provider};
use crate::session::{Parts, Which};
use crate::storage::{Storage, Table};
use crate::wire::{Control, Header};
use crate::{
    Address, DownReason, DropReason, HEADER_LEN, Instant, NodeId, OVERHEAD, Observation,
    RekeyPolicy, SendError,
};

impl<P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'_, P, S, R> {
    /// Seals a copy of `data` as one record in `out`, which needs [`OVERHEAD`] bytes more.
    ///
    /// # Errors
    /// As for [`seal_in_place`](Self::seal_in_place).
    pub fn seal(
        &mut self,
        now: Instant,
        peer: NodeId,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<Transmit, SendError> {
        let room = out
            .get_mut(HEADER_LEN..HEADER_LEN + data.len())
            .ok_or(SendError::BufferTooSmall)?;
        room.copy_from_slice(data);
        self.seal_in_place(now, peer, out, data.len())
    }

    /// Seals the `len` bytes at `buffer[HEADER_LEN..]`, with a header before them and a tag after.
    /// A record is never split or resent, and a rekey never holds one up.
    ///
    /// This may start a rekey or a probe, so go round the loop afterwards.
    ///
    /// # Errors
    /// If there is no session, the record would not fit the MTU or the buffer, or the cipher fails.
    /// The buffer may then still hold the plaintext: do not send it.
    #[inline]
    pub fn seal_in_place(
        &mut self,
        now: Instant,
        peer: NodeId,
        buffer: &mut [u8],
        len: usize,
    ) -> Result<Transmit, SendError> {
        let (offload, transmit) = self.submit_seal(now, peer, buffer, len)?;
        let mut record = buffer
            .get_mut(..transmit.len)
            .and_then(Parts::of)
            .ok_or(SendError::BufferTooSmall)?;
        record
            .seal(offload.backend, offload.key, &offload.nonce)
            .map_err(SendError::Backend)?;
        Ok(transmit)
    }

    /// Writes a data record's header and spends its nonce. Returns the peer's row and the nonce.
    #[inline]
    pub(super) fn spend(
        &mut self,
        peer: NodeId,
        buffer: &mut [u8],
        len: usize,
    ) -> Result<(u32, [u8; 12]), SendError> {
        let row = self.peer_row(peer).ok_or(SendError::NotConnected)?;
        let state = self.peers.get_mut(row).ok_or(SendError::NotConnected)?;
        let session = state
            .session
            .as_mut()
            .filter(|it| it.closing.is_none())
            .ok_or(SendError::NotConnected)?;
        if len > session.max_data() {
            return Err(SendError::TooLong);
        }
        let mut record = buffer
            .get_mut(..len + OVERHEAD)
            .and_then(Parts::of)
            .ok_or(SendError::BufferTooSmall)?;
        let spent = match session.hard_limit(&self.context) {
            None => session.spend(false, &mut record),
            Some(reason) => Err(reason),
        };
        let nonce = spent.map_err(|reason| {
            self.end_session(row, reason);
            SendError::NotConnected
        })?;
        self.stats.records_sent += 1;
        self.stats.bytes_sent += len as u64;
        self.after_record(row, Some(Observation::Record(len + OVERHEAD)), true, false);
        Ok((row, nonce))
    }

    /// What follows sending data or receiving a valid record. The usual record changes no timer,
    /// and so touches no index.
    #[inline]
    fn after_record(
        &mut self,
        row: u32,
        observation: Option<Observation>,
        sending: bool,
        changed: bool,
    ) {
        let Some(state) = self.peers.get_mut(row) else {
            return;
        };
        let due =
            observation.is_some_and(|observation| state.observe(self.context.now, observation));
        let stirred = state
            .session
            .as_mut()
            .is_some_and(|session| session.stir(sending, &self.context));
        if changed || due || stirred || self.policy_is_sooner(row) {
            self.settle_peer(row);
        }
    }

    /// Whether the policy wants to be asked before the deadline that the row is filed under.
    #[inline]
    fn policy_is_sooner(&self, row: u32) -> bool {
        let filed = self.peers.get(row).zip(self.peers.filing(row));
        filed.is_some_and(|(state, filing)| state.policy_deadline() < filing.deadline)
    }

    /// Tells the policy of something that, unlike a valid record, starts an exchange only if the
    /// policy asks for a rekey.
    pub(super) fn tell_policy(&mut self, row: u32, observation: Observation) {
        let Some(state) = self.peers.get_mut(row) else {
            return;
        };
        let due = state.observe(self.context.now, observation);
        if let Some(session) = state.session.as_mut().filter(|_| due) {
            session.stir(false, &self.context);
        }
        if due || self.policy_is_sooner(row) {
            self.settle_peer(row);
        }
    }

    #[inline]
    pub(super) fn on_record<'d>(
        &mut self,
        from: Address,
        header: &Header,
        datagram: &'d mut [u8],
    ) -> Result<Option<Received<'d>>, DropReason> {
        let mut record = Parts::of(datagram).ok_or(DropReason::Malformed)?;
        let Some(row) = self.peers.find_sid(header.sid) else {
            let row = self.confirm(header, &mut record)?;
            return self.conclude(row, Which::Current, from, header, Ok(()), record.data);
        };
        let which = self.select(row, header, record.data.len())?;
        let session = self.peers.get(row).and_then(|state| state.session.as_ref());
        let session = session.ok_or(DropReason::UnknownSession)?;
        let verdict = session.open(self.provider.cipher(), which, header.counter, &mut record);
        self.conclude(row, which, from, header, verdict, record.data)
    }

    /// Finds a record's epoch, if the record could be valid there.
    #[inline]
    pub(super) fn select(
        &mut self,
        row: u32,
        header: &Header,
        len: usize,
    ) -> Result<Which, DropReason> {
        let session = self
            .peers
            .get(row)
            .and_then(|state| state.session.as_ref())
            .ok_or(DropReason::UnknownSession)?;
        if let Some(reason) = session.hard_limit(&self.context) {
            self.end_session(row, reason);
            return Err(DropReason::UnknownSession);
        }
        let selected = session.select(header, len, &self.context);
        if selected == Err(DropReason::Replayed) {
            self.tell_policy(row, Observation::Replay);
        }
        selected
    }

    /// Acts on the cipher's verdict. Only past this point does a record change anything.
    #[inline]
    pub(super) fn conclude<'d>(
        &mut self,
        row: u32,
        mut which: Which,
        from: Address,
        header: &Header,
        verdict: Result<(), BackendError>,
        data: &'d mut [u8],
    ) -> Result<Option<Received<'d>>, DropReason> {
        if let Err(error) = verdict {
            return Err(self.reject(row, which, error));
        } else if which == Which::Next {
            self.promote(row).inspect_err(|_| data.fill(0))?;
            which = Which::Current;
        }
        let state = self.peers.get_mut(row).ok_or(DropReason::UnknownSession)?;
        let peer = state.id();
        let session = state.session.as_mut().ok_or(DropReason::UnknownSession)?;
        let changed = session.note_valid(which, header, from, &self.context);
        if header.control {
            // A session that was replaced receives only data.
            if header.sid == session.binding.local_sid {
                self.on_control(row, which, data);
                self.after_record(row, None, false, true);
            }
            return Ok(None);
        }
        self.stats.records_received += 1;
        self.stats.bytes_received += data.len() as u64;
        self.after_record(
            row,
            Some(Observation::Record(data.len() + OVERHEAD)),
            false,
            changed,
        );
        Ok(Some(Received { peer, data }))
    }

    #[cold]
    fn reject(&mut self, row: u32, which: Which, error: BackendError) -> DropReason {
        if error != BackendError::Rejected {
            return DropReason::Backend;
        }
        if let Some(epoch) = self
            .session_mut(row)
            .and_then(|session| session.epoch_mut(which))
        {
            epoch.count_forgery();
        }
        self.tell_policy(row, Observation::BadTag);
        DropReason::BadTag
    }

    /// Any other plaintext, or one from the wrong role, is a valid record with no further effect.
    #[inline(never)]
    fn on_control(&mut self, row: u32, which: Which, plaintext: &[u8]) {
        match Control::parse(plaintext) {
            Some(Control::Confirm) => self
                .session_mut(row)
                .into_iter()
                .for_each(|it| it.owe_ack()),
            Some(Control::Close) => self.end_session(row, DownReason::ClosedByPeer),
            Some(Control::Request) if which == Which::Current => self.on_request(row),
            Some(Control::Rekey { epoch, piece }) if which == Which::Current => {
                self.on_rekey_fragment(row, epoch, &piece);
            }
            _ => {}
        }
    }
}
