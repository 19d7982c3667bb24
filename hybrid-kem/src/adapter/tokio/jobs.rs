//! KEM and signature work on tokio's blocking pool.

use core::num::NonZeroUsize;
use core::task::{Context, Poll};
use std::vec::Vec;

use rand_core::TryCryptoRng;
use tokio::task::JoinSet;
use zeroize::Zeroize;

use crate::provider::Provider;
use crate::storage::Growing;
use crate::{Endpoint, Instant, RekeyPolicy, Work};

/// The operations in one trip to the blocking pool: enough to pay for the trip, and few enough
/// that a live link's rekey never waits long for a worker.
const JOB_LEN: usize = 8;

pub(super) struct Jobs<P: Provider + 'static> {
    running: JoinSet<Vec<Work<'static, P>>>,
    pub(super) workers: NonZeroUsize,
}

impl<P: Provider + Clone + Send + 'static> Jobs<P>
where
    Work<'static, P>: Send,
{
    pub(super) fn new() -> Self {
        let spare = std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1);
        Self {
            running: JoinSet::new(),
            workers: NonZeroUsize::new(spare).unwrap_or(NonZeroUsize::MIN),
        }
    }

    /// Hands a job to a free worker, and returns whether it did.
    pub(super) fn start<R: RekeyPolicy, G: TryCryptoRng + ?Sized>(
        &mut self,
        endpoint: &mut Endpoint<'static, P, Growing, R>,
        now: Instant,
        rng: &mut G,
    ) -> Result<bool, G::Error> {
        if self.running.len() >= self.workers.get() {
            return Ok(false);
        }
        let mut job = Vec::with_capacity(JOB_LEN);
        // What was taken before the generator failed must still be run.
        let taken = core::iter::from_fn(|| endpoint.take_work(now, rng).transpose())
            .take(JOB_LEN)
            .try_for_each(|work| work.map(|work| job.push(work)));
        let started = !job.is_empty();
        if started {
            let mut provider = endpoint.provider_mut().clone();
            self.running.spawn_blocking(move || {
                job.iter_mut().for_each(|work| work.run(&mut provider));
                job
            });
        }
        taken.map(|()| started)
    }

    /// Gives a finished job back to the endpoint, and returns whether there was one.
    pub(super) fn poll_finished<R: RekeyPolicy>(
        &mut self,
        cx: &mut Context<'_>,
        endpoint: &mut Endpoint<'static, P, Growing, R>,
        now: Instant,
    ) -> bool {
        match self.running.poll_join_next(cx) {
            Poll::Ready(Some(Ok(mut job))) => {
                job.drain(..)
                    .for_each(|work| endpoint.complete_work(now, work));
                // Moving the work out left its secrets behind.
                job.spare_capacity_mut().zeroize();
                true
            }
            Poll::Ready(Some(Err(error))) if error.is_panic() => {
                std::panic::resume_unwind(error.into_panic())
            }
            _ => false,
        }
    }
}
