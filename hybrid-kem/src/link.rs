//! An endpoint with one peer.

use core::fmt;
use core::time::Duration;

use rand_core::TryCryptoRng;

use crate::fleet::{IssuerId, RevocationError};
use crate::provider::{
    Algorithms, CipherBackend, HashBackend, OneCipher, OneKem, Patterns, Provider,
};
use crate::storage::Fixed;
use crate::{
    Address, Config, ConfigError, DropReason, Endpoint, Event, Instant, KeySet, NodeId, Peer,
    RefusedList, RekeyPolicy, ResumeError, Retained, SendError, SessionInfo, Shared, Stats,
    Transmit,
};

/// A link to one peer, with all its memory inside it: what a device embeds.
///
/// `P` names the algorithms and `R` the [`RekeyPolicy`]. `KEYS` bounds the key sets and the trusted
/// issuers, and `'k` is the life of borrowed keys and credentials.
///
/// It is an [`Endpoint`] with one peer and one handshake buffer, is driven in the same
/// [order](Endpoint#calling-order), and can also sleep. Each method is documented in full there.
pub struct Link<'k, P: Provider, R = (), const KEYS: usize = 2> {
    endpoint: Endpoint<'k, P, Fixed<1, 1, KEYS>, R>,
}

impl<K, C, P, H, R, const KEYS: usize> Link<'_, Algorithms<K, C, P, H>, R, KEYS>
where
    K: OneKem,
    C: OneCipher,
    P: Patterns,
    H: HashBackend,
    R: RekeyPolicy,
{
    /// The [suite that the provider's type spells out](Algorithms::SUITE).
    pub const SUITE: crate::Suite = Algorithms::<K, C, P, H>::SUITE;
}

impl<'k, P: Provider, R: RekeyPolicy, const KEYS: usize> Link<'k, P, R, KEYS> {
    /// A link that does nothing until it is configured. Being `const`, this can fill a `static`
    /// without passing over the stack.
    pub const fn new(provider: P) -> Self {
        Self {
            endpoint: Endpoint::new(provider),
        }
    }

    /// Says who this node and its peer are. Called again, it keeps the session if the ids are the
    /// same and the session's key set is among the new ones, and otherwise starts afresh: that is
    /// how a device takes a renewed credential or changes to its recovery id.
    ///
    /// # Errors
    /// If a setting or key set is unusable. The link is unchanged.
    #[inline(always)]
    pub fn configure(
        &mut self,
        config: Config,
        peer: Peer<R>,
        keys: impl IntoIterator<Item = KeySet<'k, P>>,
    ) -> Result<(), ConfigError> {
        self.endpoint.set_only_peer(config, peer, keys)
    }

    /// The peer's id, which is all zeros until the link is configured.
    pub fn peer(&self) -> NodeId {
        self.endpoint.only_peer().unwrap_or(NodeId::new([0; 8]))
    }

    /// Takes one datagram, and returns its data if it is a valid data record.
    ///
    /// # Errors
    /// Says why the datagram was dropped, which is routine; see [`Endpoint::handle_datagram`].
    #[inline]
    pub fn handle_datagram<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Result<Option<&'d mut [u8]>, DropReason> {
        Ok(self
            .endpoint
            .handle_datagram(now, from, datagram)?
            .map(|received| received.data))
    }

    /// Runs the timers that are due.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.endpoint.handle_timeout(now);
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn next_deadline(&self) -> Option<Instant> {
        self.endpoint.next_deadline()
    }

    /// Does at most one KEM or signature operation, and returns whether more are waiting.
    ///
    /// # Errors
    /// If the generator fails; see [`Endpoint::work`].
    pub fn work<G: TryCryptoRng + ?Sized>(
        &mut self,
        now: Instant,
        rng: &mut G,
    ) -> Result<bool, G::Error> {
        self.endpoint.work(now, rng)
    }

    /// Writes the next handshake or control datagram, if there is one.
    ///
    /// # Errors
    /// If `out` is shorter than [`MIN_MTU`](crate::MIN_MTU); see [`Endpoint::poll_transmit`].
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        self.endpoint.poll_transmit(now, out)
    }

    /// When the medium can take the next datagram, or `None` if it can now.
    pub fn ready_at(&self) -> Option<Instant> {
        self.endpoint.ready_at()
    }

    /// The next event.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.endpoint.poll_event().map(|(_, event)| event)
    }

    /// Seals a copy of `data` as one record in `out`.
    ///
    /// # Errors
    /// See [`Endpoint::seal_in_place`].
    pub fn seal(
        &mut self,
        now: Instant,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<Transmit, SendError> {
        self.endpoint.seal(now, self.peer(), data, out)
    }

    /// Seals the `len` bytes at `buffer[HEADER_LEN..]`.
    ///
    /// # Errors
    /// See [`Endpoint::seal_in_place`].
    #[inline]
    pub fn seal_in_place(
        &mut self,
        now: Instant,
        buffer: &mut [u8],
        len: usize,
    ) -> Result<Transmit, SendError> {
        self.endpoint.seal_in_place(now, self.peer(), buffer, len)
    }

    /// Makes a rekey due.
    ///
    /// # Errors
    /// If there is no session.
    pub fn rekey(&mut self, now: Instant) -> Result<(), SendError> {
        self.endpoint.rekey(now, self.peer())
    }

    /// Dials the peer at this address from now on, as when moving to another gateway.
    ///
    /// # Errors
    /// See [`Endpoint::dial`].
    pub fn dial(&mut self, address: Address) -> Result<(), ConfigError> {
        self.endpoint.dial(self.peer(), address)
    }

    /// Sends CLOSE, ends the session, and stops dialling until [`dial`](Self::dial) or the next wake.
    pub fn close(&mut self) {
        self.endpoint.close(self.peer());
    }

    /// The session, if the link is up.
    pub fn session(&self) -> Option<SessionInfo> {
        self.endpoint.session(self.peer())
    }

    /// The counters.
    pub fn stats(&self) -> &Stats {
        self.endpoint.stats()
    }

    /// Lends the policy, to read it or to feed it counters of the caller's own.
    pub fn lend_policy<T>(&mut self, now: Instant, lend: impl FnOnce(&mut R) -> T) -> Option<T> {
        self.endpoint.lend_policy(now, self.peer(), lend)
    }

    /// Trusts the credentials and revocation lists that this public key signs.
    ///
    /// # Errors
    /// See [`Endpoint::trust_issuer`].
    pub fn trust_issuer(
        &mut self,
        public_key: impl Into<Shared<'k, [u8]>>,
    ) -> Result<IssuerId, ConfigError> {
        self.endpoint.trust_issuer(public_key)
    }

    /// Puts a trusted issuer's revocation list in force, unless a later one is.
    ///
    /// # Errors
    /// See [`Endpoint::load_revocations`].
    pub fn load_revocations(
        &mut self,
        list: impl Into<Shared<'k, [u8]>>,
    ) -> Result<(), RevocationError> {
        self.endpoint.load_revocations(list)
    }

    /// Puts the list at the start of `slot` in force, and returns the earlier list's slot.
    ///
    /// # Errors
    /// See [`Endpoint::swap_revocations`].
    pub fn swap_revocations(
        &mut self,
        slot: &'k mut [u8],
        len: usize,
    ) -> Result<Option<&'k mut [u8]>, RefusedList<'k>> {
        self.endpoint.swap_revocations(slot, len)
    }

    /// Says whether a list would be taken, before it is written to flash.
    ///
    /// # Errors
    /// See [`Endpoint::check_revocations`].
    pub fn check_revocations(&mut self, list: &[u8]) -> Result<(), RevocationError> {
        self.endpoint.check_revocations(list)
    }

    /// Forgets an issuer and its revocation list; see [`Endpoint::distrust_issuer`].
    pub fn distrust_issuer(&mut self, id: IssuerId) {
        self.endpoint.distrust_issuer(id);
    }

    /// Gives the node trusted calendar time; see [`Endpoint::set_unix_time`].
    pub fn set_unix_time(&mut self, now: Instant, unix_seconds: u64) {
        self.endpoint.set_unix_time(now, unix_seconds);
    }

    /// The provider, for making a [`StaticKey`](crate::StaticKey) or reaching a back end.
    pub fn provider_mut(&mut self) -> &mut P {
        self.endpoint.provider_mut()
    }

    /// The endpoint inside.
    pub fn endpoint(&self) -> &Endpoint<'k, P, Fixed<1, 1, KEYS>, R> {
        &self.endpoint
    }

    /// The endpoint inside, for its rarer calls: work off the packet path, and records in two steps.
    /// It has room for one peer, and the link's own calls go to whichever that is.
    pub fn endpoint_mut(&mut self) -> &mut Endpoint<'k, P, Fixed<1, 1, KEYS>, R> {
        &mut self.endpoint
    }

    /// Whether the node may sleep: no handshake, rekey or exchange is under way or due, and no datagram
    /// is unsent. A peer that is away keeps it awake for one exchange, and then for one attempt.
    pub fn is_idle(&self) -> bool {
        self.endpoint.is_idle()
    }

    /// Moves the session into retained RAM, destroying it here, and stops dialling. Returns whether
    /// there was a session; if not, `retained` keeps at most the calendar and the silence that a duty
    /// cycle asks for. The peer sees nothing of this.
    pub fn suspend(&mut self, now: Instant, retained: &mut Retained<'_>) -> bool {
        retained.erase();
        let stored = self.endpoint.with_only_peer(|peer, node| {
            node.context.advance(now);
            P::Cipher::handling_keys(|| peer.suspend(node, retained))
        });
        stored == Some(true)
    }

    /// Takes the session back from retained RAM, which it erases whatever the outcome. Call it
    /// after [`configure`](Self::configure), and after loading issuers, revocations and the time.
    ///
    /// `slept` is the time since [`suspend`](Self::suspend), from a clock that ran throughout; `now`
    /// may have started again from zero. If no clock can tell, call
    /// [`resume_after_unknown_sleep`](Self::resume_after_unknown_sleep).
    ///
    /// # Errors
    /// Says why there is no session to go on with. The link then starts cold.
    pub fn resume(
        &mut self,
        now: Instant,
        retained: &mut Retained<'_>,
        slept: Duration,
    ) -> Result<(), ResumeError> {
        self.wake(now, retained, Some(slept))
    }

    /// `slept` is `None` if no clock measured the sleep.
    pub(crate) fn wake(
        &mut self,
        now: Instant,
        retained: &mut Retained<'_>,
        slept: Option<Duration>,
    ) -> Result<(), ResumeError> {
        let slept = slept.map(crate::time::millis);
        let outcome = (self.endpoint).with_only_peer(|peer, node| {
            P::Cipher::handling_keys(|| peer.resume(node, now, retained, slept))
        });
        // No record is sealed or opened before this.
        retained.erase();
        outcome.unwrap_or(Err(ResumeError::KeysRemoved))
    }

    /// Wakes from a sleep that no clock measured. The keys may be of any age, so this erases the
    /// snapshot and the link dials afresh. The calendar goes on from where it stopped.
    pub fn resume_after_unknown_sleep(&mut self, now: Instant, retained: &mut Retained<'_>) {
        _ = self.wake(now, retained, None);
    }
}

impl<P: Provider + Default, R: RekeyPolicy, const KEYS: usize> Default for Link<'_, P, R, KEYS> {
    fn default() -> Self {
        Self::new(P::default())
    }
}

impl<P: Provider, R, const KEYS: usize> fmt::Debug for Link<'_, P, R, KEYS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.endpoint).finish()
    }
}
