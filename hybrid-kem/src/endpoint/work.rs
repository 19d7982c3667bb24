//! KEM and signature work, on the packet path or off it.

use core::fmt;

use rand_core::TryCryptoRng;

use super::Endpoint;
use super::handshake::{Purpose, Stage};
use crate::mac::MacKey;
use crate::noise::{Noise, Seed, Step};
use crate::provider::{HandshakeBuffer, Provider, links};
use crate::secret::Secret;
use crate::session::Epoch;
use crate::storage::{Storage, Table};
use crate::{Failure, Instant, Pattern, RekeyPolicy};

/// One KEM or signature operation and the hashing around it, with all that it needs, to be run on
/// another thread, core or task.
///
/// Dropping it wipes its secrets, and its handshake then times out.
#[must_use = "the handshake waits until this is run and completed"]
pub struct Work<'k, P: Provider> {
    row: u32,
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
        self.context.boot_secret.is_none() || self.handshakes.first_work().is_some()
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
        if let Some(row) = self.next_work(now, rng, &mut seed)?
            && let Some((handshake, buffer)) = self.handshakes.with_buffer(row)
            && let Some(Stage::Noise(noise)) = handshake.stage.get_mut()
        {
            let outcome = noise.step(&mut self.provider, buffer.as_mut(), seed.as_ref());
            self.after_step(row, outcome);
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
        let Some(row) = self.next_work(now, rng, &mut seed)? else {
            return Ok(None);
        };
        let Some((handshake, buffer)) = self.handshakes.with_buffer(row) else {
            return Ok(None);
        };
        let Some(Stage::Noise(noise)) = handshake.stage.take() else {
            return Ok(None);
        };
        let work = Work {
            row,
            serial: handshake.serial,
            noise,
            buffer: buffer.clone(),
            seed,
            outcome: None,
        };
        handshake.ready = false;
        self.settle_handshake(row);
        Ok(Some(work))
    }

    /// Takes back work from this endpoint. If it was not run it is queued again, and if its
    /// handshake has ended meanwhile it is discarded.
    pub fn complete_work(&mut self, now: Instant, work: Work<'k, P>) {
        self.context.advance(now);
        let row = work.row;
        if let Some((handshake, buffer)) = self.handshakes.with_buffer(row)
            && (handshake.serial, handshake.stage.get().is_none()) == (work.serial, true)
        {
            buffer.clone_from(&work.buffer);
            handshake.stage.set(|| Stage::Noise(work.noise));
            self.after_step(row, work.outcome.unwrap_or(Ok(Step::More)));
        }
    }

    /// Does the work that needs only randomness, and finds the next Noise step and its seed.
    #[inline(never)]
    fn next_work<G: TryCryptoRng + ?Sized>(
        &mut self,
        now: Instant,
        rng: &mut G,
        seed: &mut Option<Seed>,
    ) -> Result<Option<u32>, G::Error> {
        self.context.advance(now);
        if self.context.boot_secret.is_none() {
            let mut secret = Secret::ZERO;
            rng.try_fill_bytes(&mut *secret)?;
            self.context.boot_secret = Some(MacKey::new(&secret));
        }
        while let Some(row) = self.handshakes.first_work() {
            match self
                .handshakes
                .get(row)
                .and_then(|handshake| handshake.stage.get())
            {
                Some(Stage::Fresh) => {
                    let mut random = [0; 12];
                    rng.try_fill_bytes(&mut random)?;
                    self.greet(row, random);
                }
                Some(Stage::Noise(noise)) if noise.needs_seed() => {
                    rng.try_fill_bytes(&mut **seed.insert(Seed::ZERO))?;
                    return Ok(Some(row));
                }
                _ => return Ok(Some(row)),
            }
        }
        Ok(None)
    }

    #[inline(never)]
    fn after_step(&mut self, row: u32, outcome: Result<Step, Failure>) {
        let Some(handshake) = self.handshakes.get_mut(row) else {
            return;
        };
        let Some(Stage::Noise(noise)) = handshake.stage.get() else {
            return;
        };
        let number = match handshake.purpose {
            Purpose::Rekey { epoch } => epoch,
            _ => 0,
        };
        let cipher = handshake.binding.suite.cipher();
        let epoch = noise
            .keys()
            .map(|keys| Epoch::new(number, cipher, keys, &self.context));
        handshake.ready = matches!(outcome, Ok(Step::More | Step::Credential));
        if let Ok(Step::Wrote(number)) = outcome {
            handshake.flights.send(number, &self.context);
        }
        // OPEN leads the first message, and CONFIRM follows the last.
        handshake.lead =
            handshake.is_attempt() && matches!(outcome, Ok(Step::Wrote(1) | Step::Read));
        let outcome = match (outcome, &epoch) {
            (Ok(Step::Credential), _) if links::<P>(Pattern::Fleet) => self.admit(row),
            (Ok(_), None) => Ok(()),
            (Ok(_), Some(epoch)) if !handshake.is_rekey() => {
                handshake.stage.set(|| Stage::Keyed(epoch.clone()));
                Ok(())
            }
            (Ok(_), Some(epoch)) => self.rekey_done(row, Ok(epoch)),
            (Err(failure), _) if handshake.is_rekey() => self.rekey_done(row, Err(failure)),
            (Err(failure), _) => Err(failure),
        };
        match outcome {
            Ok(()) => self.settle_handshake(row),
            Err(failure) => self.fail_handshake(row, failure),
        }
    }

    /// Vets the credential that a handshake has just decrypted, and names the key for its signature.
    fn admit(&mut self, row: u32) -> Result<(), Failure> {
        let (Some(handshake), Some(buffer)) =
            (self.handshakes.get(row), self.handshakes.buffer(row))
        else {
            return Ok(());
        };
        let Some(Stage::Noise(noise)) = handshake.stage.get() else {
            return Ok(());
        };
        let (certified, key) = noise
            .credential(buffer.as_ref())
            .and_then(|it| {
                self.vet(
                    &it,
                    handshake.peer,
                    &handshake.binding,
                    noise.required_issuer(),
                )
            })
            .map_err(Failure::Credential)?;
        if let Some(handshake) = self.handshakes.get_mut(row)
            && let Some(Stage::Noise(noise)) = handshake.stage.get_mut()
        {
            handshake.binding.certified = Some(certified);
            noise.set_issuer(key);
        }
        Ok(())
    }
}
