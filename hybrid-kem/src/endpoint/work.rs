//! KEM and signature work, on the packet path or off it.

use core::fmt;

use rand_core::TryCryptoRng;

use super::Endpoint;
use super::random::BootSecret;
use crate::node::Node;
use crate::noise::{Noise, Seed, Step};
use crate::provider::{CipherBackend, HandshakeBuffer, Provider};
use crate::secret::Secret;
use crate::storage::{HandshakeIndex, Storage};
use crate::{Failure, Instant, RekeyPolicy};

/// One KEM or signature operation and the hashing around it, with all that it needs, to be run on
/// another thread, core or task.
///
/// Dropping it wipes its secrets, and its handshake then times out.
#[must_use = "the handshake waits until this is run and completed"]
pub struct Work<'k, P: Provider> {
    index: HandshakeIndex,
    serial: u32,
    noise: Noise<'k, P>,
    buffer: HandshakeBuffer<P>,
    seed: Option<Seed>,
    outcome: Option<Result<Step, Failure>>,
}

impl<P: Provider> Work<'_, P> {
    /// Does the operation. A second call does nothing.
    pub fn run(&mut self, provider: &mut P) {
        if self.outcome.is_none() {
            self.outcome = Some(self.noise.step(
                provider,
                self.buffer.as_mut(),
                self.seed.as_ref(),
            ));
            self.seed = None;
        }
    }
}

impl<P: Provider> fmt::Debug for Work<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work")
            .field("done", &self.outcome.is_some())
            .finish_non_exhaustive()
    }
}

impl<'k, P: Provider, S: Storage, R: RekeyPolicy> Endpoint<'k, P, S, R> {
    /// Whether [`work`](Self::work) or [`take_work`](Self::take_work) has something to do.
    pub fn has_work(&self) -> bool {
        self.secret.is_none() || self.node.handshakes.first_work().is_some()
    }

    /// Does at most one KEM or signature operation, and returns whether more are waiting. Rekeys of
    /// live links go first, and then the oldest handshake. A gateway that calls this a bounded
    /// number of times between datagrams keeps its links moving however many newcomers wait.
    ///
    /// # Errors
    /// If the generator fails. Nothing is lost: no handshake proceeds without it, and the call can
    /// be repeated.
    #[inline(never)]
    pub fn work<G: TryCryptoRng + ?Sized>(
        &mut self,
        now: Instant,
        rng: &mut G,
    ) -> Result<bool, G::Error> {
        let mut seed = None;
        if let Some(index) = self.next_work(now, rng, &mut seed)? {
            let provider = &mut self.node.provider;
            let stepped = self.node.handshakes.update(index, |it, buffer| {
                Some(
                    it.noise_mut()?
                        .step(provider, buffer.as_mut(), seed.as_ref()),
                )
            });
            if let Some(Some(step)) = stepped {
                P::Cipher::handling_keys(|| self.after_step(index, step));
            }
        }
        Ok(self.has_work())
    }

    /// Hands out the operation that [`work`](Self::work) would do next. [`Work::run`] it anywhere,
    /// and give it back to [`complete_work`](Self::complete_work). Any number may be out at once.
    ///
    /// # Errors
    /// As for `work`.
    pub fn take_work<G: TryCryptoRng + ?Sized>(
        &mut self,
        now: Instant,
        rng: &mut G,
    ) -> Result<Option<Work<'k, P>>, G::Error> {
        let mut seed = None;
        Ok(self.next_work(now, rng, &mut seed)?.and_then(|index| {
            self.node.handshakes.update(index, |it, buffer| {
                let (serial, noise) = it.take_noise()?;
                Some(Work {
                    index,
                    serial,
                    noise,
                    buffer: buffer.clone(),
                    seed,
                    outcome: None,
                })
            })?
        }))
    }

    /// Takes back work from this endpoint. If it was not run it is queued again, and if its
    /// handshake has ended meanwhile it is discarded.
    pub fn complete_work(&mut self, now: Instant, work: Work<'k, P>) {
        self.advance(now);
        let restored = self.node.handshakes.update(work.index, |it, buffer| {
            it.restore_noise(work.serial, work.noise)
                .then(|| buffer.clone_from(&work.buffer))
        });
        if restored.flatten().is_some() {
            let step = work.outcome.unwrap_or(Ok(Step::More));
            P::Cipher::handling_keys(|| self.after_step(work.index, step));
        }
    }

    /// Does the work that needs only randomness, and finds the next Noise step and its seed.
    ///
    /// Neither this nor `after_step` is inlined, which keeps their frames off the stack while the
    /// KEM runs. That is the link's deepest point.
    #[inline(never)]
    fn next_work<G: TryCryptoRng + ?Sized>(
        &mut self,
        now: Instant,
        rng: &mut G,
        seed: &mut Option<Seed>,
    ) -> Result<Option<HandshakeIndex>, G::Error> {
        self.advance(now);
        if self.secret.is_none() {
            let mut secret = Secret::ZERO;
            rng.try_fill_bytes(&mut *secret)?;
            self.node
                .context
                .seed_jitter(self.secret.insert(BootSecret::new(&secret)).jitter_seed());
        }
        while let Some((index, handshake)) = self.node.handshakes.first_work() {
            if !handshake.is_fresh() {
                if handshake.noise().is_some_and(Noise::needs_seed) {
                    let seed = &mut **seed.insert(Seed::ZERO);
                    match handshake.is_attempt() {
                        true => self.dial_random.fill(rng, seed)?,
                        false => rng.try_fill_bytes(seed)?,
                    }
                }
                return Ok(Some(index));
            }
            let mut random = [0; 12];
            self.dial_random.fill(rng, &mut random)?;
            let [a, b, c, d, nonce @ ..] = random;
            let sid = self.unused_sid(u32::from_be_bytes([a, b, c, d]));
            self.node
                .handshakes
                .update(index, |it, _| it.start_hello(sid, nonce));
        }
        Ok(None)
    }

    #[inline(never)]
    fn after_step(&mut self, index: HandshakeIndex, step: Result<Step, Failure>) {
        let Node {
            handshakes,
            trust,
            context,
            provider,
            ..
        } = &mut self.node;
        let mut rekeying = None;
        let epoch = handshakes.update(index, |it, buffer| {
            rekeying = it.is_rekey().then_some(it.peer());
            it.after_step(
                step?,
                buffer.as_ref(),
                provider.hash(),
                context,
                |it, credential, issuer| {
                    trust.vet(credential, it.peer(), it.binding(), issuer, context.now)
                },
            )
        });
        let failure = match (epoch.and_then(Result::transpose), rekeying) {
            (Some(epoch), Some(id)) => {
                let epoch = epoch.as_ref().map_err(|&failure| failure);
                self.with_peer(self.find(id), |peer, node| {
                    peer.on_rekey_done(node, epoch).err()
                })
                .flatten()
            }
            (Some(Err(failure)), None) => Some(failure),
            _ => None,
        };
        if failure.is_some() {
            self.end_handshake(index, failure);
        }
    }
}
