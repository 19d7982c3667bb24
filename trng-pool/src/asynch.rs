//! Waiting for samples under any executor.

use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

use zeroize::Zeroizing;

use crate::profile::Profile;
use crate::source::READ_LEN;
use crate::{Error, NoiseError, Pool, Sources};

impl<S: Sources, P: Profile> Pool<S, P> {
    /// Polls non-blocking sources until the pool [`is_ready`](Self::is_ready), awaiting `pause`
    /// (a timer, an interrupt) whenever none has samples. Each pause uses up one read of their
    /// patience. Safe to cancel.
    ///
    /// # Errors
    /// As for [`Self::reseed`].
    pub async fn ready(&mut self, mut pause: impl AsyncFnMut()) -> Result<(), Error> {
        while !self.is_ready() {
            if !self.step()? {
                pause().await;
            }
        }
        Ok(())
    }

    /// [Feeds](Self::feed) source `index` from an async driver until the pool has a new seed.
    /// `read` fills its whole buffer with consecutive samples. Safe to cancel if `read` is.
    ///
    /// ```
    /// # use trng_pool::{LeanPool, Error, NoiseError, Source, noise::Fed};
    /// # struct Rng;
    /// # impl Rng { async fn async_fill_bytes(&mut self, _: &mut [u8]) -> Result<(), ()> { Ok(()) } }
    /// # async fn after_millis(_: u64) {}
    /// async fn top_up(pool: &mut LeanPool<Source<Fed>>, rng: &mut Rng) -> Result<(), Error> {
    ///     let read = async |buffer: &mut [u8]| {
    ///         rng.async_fill_bytes(buffer).await.map_err(|_| NoiseError::Transient)
    ///     };
    ///     pool.feed_from(0, read, after_millis(50)).await
    /// }
    /// ```
    ///
    /// # Errors
    /// [`Error::Stalled`] if `timeout` ends while `read` is waiting, [`Error::Device`] if `read`
    /// keeps failing, [`Error::NeedsEntropy`] if the source is uncredited, or as for [`Self::feed`].
    pub async fn feed_from(
        &mut self,
        index: usize,
        mut read: impl AsyncFnMut(&mut [u8]) -> Result<(), NoiseError>,
        timeout: impl Future,
    ) -> Result<(), Error> {
        let mut timeout = pin!(timeout);
        let mut buffer = Zeroizing::new([0; READ_LEN]);
        let seeds = self.seeds();
        self.feed(index, &[])?;
        while self.seeds() == seeds {
            let outcome = {
                let mut reading = pin!(read(&mut *buffer));
                poll_fn(|context| match reading.as_mut().poll(context) {
                    Poll::Ready(outcome) => Poll::Ready(Ok(outcome)),
                    Poll::Pending => timeout.as_mut().poll(context).map(|_| Err(Error::Stalled)),
                })
                .await?
            };
            let source = self.sources.at_mut(index).ok_or(Error::NoSuchSource)?;
            let credited = source.credited;
            match outcome {
                Ok(()) => self.feed(index, &*buffer)?,
                Err(fault) => {
                    source.note_fault(fault);
                    if source.obstacle() == Some(Error::Device) {
                        source.renew_patience();
                        return Err(Error::Device);
                    }
                    self.feed(index, &[])?;
                }
            }
            if !credited {
                return Err(Error::NeedsEntropy);
            }
        }
        Ok(())
    }
}
