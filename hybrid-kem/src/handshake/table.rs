//! The handshake buffers of one endpoint, which its peers and any newcomers share.

use super::{Handshake, Purpose};
use crate::config::Settings;
use crate::provider::{HandshakeBuffer, Provider};
use crate::storage::{HandshakeIndex, RowIndex, Storage, Table, indexes};
use crate::{Address, Instant, NodeId};

/// How many slots one OPEN looks at for one to evict. An address that crowds the others out holds
/// many, so a sample finds it, and a flood of OPENs cannot buy a scan each.
const EVICTION_SAMPLE: u32 = 64;

pub(crate) struct Handshakes<'k, P: Provider, S: Storage> {
    rows: S::Handshakes<Handshake<'k, P>, HandshakeBuffer<P>>,
    /// Numbers the handshakes, so that work that comes back late finds its own.
    serial: u32,
    /// The handshakes that this node dialled.
    attempts: u32,
    /// Where the next search for a slot to evict begins.
    eviction_cursor: u32,
}

impl<'k, P: Provider, S: Storage> Handshakes<'k, P, S> {
    pub(crate) const NONE: Self = Self {
        rows: Table::EMPTY,
        serial: 0,
        attempts: 0,
        eviction_cursor: 0,
    };

    /// Gives a handshake a row. The caller has checked that there is room.
    pub(crate) fn begin(&mut self, mut handshake: Handshake<'k, P>) -> Option<HandshakeIndex> {
        self.serial = self.serial.wrapping_add(1);
        handshake.serial = self.serial;
        let attempt = handshake.is_attempt();
        let index = self.rows.insert(handshake.peer, || handshake)?;
        self.attempts += u32::from(attempt);
        self.update(index, |_, _| index)
    }

    /// The only way to change a handshake. It is indexed afresh afterwards.
    pub(crate) fn update<T>(
        &mut self,
        index: HandshakeIndex,
        change: impl FnOnce(&mut Handshake<'k, P>, &mut HandshakeBuffer<P>) -> T,
    ) -> Option<T> {
        let (handshake, buffer) = self.rows.get_mut(index)?;
        let outcome = change(handshake, buffer);
        self.reindex(index);
        Some(outcome)
    }

    fn reindex(&mut self, index: HandshakeIndex) {
        if let Some(keys) = self.rows.get(index).map(Handshake::index_keys) {
            self.rows.reindex(index, keys);
        }
    }

    pub(crate) fn remove(&mut self, index: HandshakeIndex) -> Option<(NodeId, Purpose)> {
        let handshake = self.rows.get(index)?;
        let ended = (handshake.peer, handshake.purpose);
        self.attempts -= u32::from(handshake.is_attempt());
        self.rows.remove(index);
        Some(ended)
    }

    pub(crate) fn get(&self, index: HandshakeIndex) -> Option<&Handshake<'k, P>> {
        self.rows.get(index)
    }

    fn entry(&self, index: Option<HandshakeIndex>) -> Option<(HandshakeIndex, &Handshake<'k, P>)> {
        Some((index?, self.rows.get(index?)?))
    }

    pub(crate) fn len(&self) -> u32 {
        self.rows.used()
    }

    pub(crate) fn indexes(&self) -> impl Iterator<Item = HandshakeIndex> + use<P, S> {
        indexes(self.rows.end())
    }

    pub(crate) fn by_sid(&self, sid: u32) -> Option<(HandshakeIndex, &Handshake<'k, P>)> {
        self.entry(self.rows.find_sid(sid))
    }

    /// A peer's first handshake, or its first after `after`.
    pub(crate) fn of_peer(
        &self,
        peer: NodeId,
        after: Option<HandshakeIndex>,
    ) -> Option<HandshakeIndex> {
        self.rows.find_id(peer, after)
    }

    /// An attempt or slot for this peer. At most one of its handshakes is a rekey.
    pub(crate) fn cold_start(&self, peer: NodeId) -> Option<(HandshakeIndex, &Handshake<'k, P>)> {
        match self.entry(self.of_peer(peer, None))? {
            (index, first) if first.is_rekey() => self.entry(self.of_peer(peer, Some(index))),
            first => Some(first),
        }
    }

    pub(crate) fn first_deadline(&self) -> Option<(Instant, HandshakeIndex)> {
        self.rows.first_deadline()
    }

    pub(crate) fn first_transmit(&self) -> Option<HandshakeIndex> {
        self.rows.first_transmit()
    }

    pub(crate) fn first_work(&self) -> Option<(HandshakeIndex, &Handshake<'k, P>)> {
        self.entry(self.rows.first_work())
    }

    fn capacity(config: &Settings) -> u32 {
        config.max_handshakes.min(S::MAX_HANDSHAKES)
    }

    pub(crate) fn has_room(&self, config: &Settings) -> bool {
        self.len() < Self::capacity(config)
    }

    /// Peers that are switched off hold their attempts for long, so attempts get only half the rows.
    pub(crate) fn allows_attempt(&self, config: &Settings) -> bool {
        self.attempts < Self::capacity(config).div_ceil(2)
    }

    /// A quarter of the rows, and at least one of several, stay free for live links' rekeys.
    pub(crate) fn has_room_for_slot(&self, config: &Settings) -> bool {
        let rows = Self::capacity(config);
        self.len() < rows - (rows / 4).max(u32::from(rows > 1))
    }

    /// A slot without a private root, from an address that holds at least two more than `newcomer`.
    pub(crate) fn crowding_slot(&mut self, newcomer: Address) -> Option<HandshakeIndex> {
        let (enough, end) = (self.rows.slots_of(newcomer.host()) + 2, self.rows.end());
        (0..end.min(EVICTION_SAMPLE)).find_map(|_| {
            self.eviction_cursor = (self.eviction_cursor + 1).checked_rem(end)?;
            let (index, slot) = self.entry(Some(RowIndex::new(self.eviction_cursor)))?;
            let held = self.rows.slots_of(slot.binding.address.host());
            (slot.is_shared_slot() && held >= enough).then_some(index)
        })
    }
}
