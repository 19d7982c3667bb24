//! Operations in flight. The core answers in order; the caller may collect in any order.

use super::packet::{self, Request};
use super::{Gcm, Key};
use crate::wait::{poll_until, sleep_until};
use crate::{DmaMemory, Error, Registers, Wait};

/// A submitted encryption. It takes up a place in the queue until it is finished or cancelled.
#[derive(Debug)]
#[must_use]
pub struct Sealing(Job);

/// A submitted decryption. It takes up a place in the queue until it is finished or cancelled.
#[derive(Debug)]
#[must_use]
pub struct Opening(Job);

/// A [`Sealing`] or an [`Opening`].
pub trait Pending: sealed::Pending {}
impl<T: sealed::Pending> Pending for T {}

mod sealed {
    #[derive(Clone, Copy, Debug)]
    pub struct Job {
        pub(super) driver: u32,
        pub(super) serial: u64,
        pub(super) len: usize,
    }

    pub trait Pending {
        fn job(&self) -> Job;
    }

    impl Pending for super::Sealing {
        fn job(&self) -> Job {
            self.0
        }
    }

    impl Pending for super::Opening {
        fn job(&self) -> Job {
            self.0
        }
    }
}
use sealed::Job;

impl<R: Registers, M: DmaMemory, W: Wait> Gcm<R, M, W> {
    /// Encrypts `data` in place and returns the tag. Jobs may be in flight.
    ///
    /// # Errors
    /// [`Error::Length`], [`Error::KeyLost`], [`Error::Config`], or a fault. `data` is then zeroed,
    /// so that a caller who misses the error sends no plaintext.
    pub fn seal(
        &mut self,
        key: &Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], Error> {
        self.submit(0, key, nonce, aad, data, None)
            .and_then(|job| self.finish_seal(Sealing(job), data))
            .inspect_err(|_| data.fill(0))
    }

    /// Decrypts `data` in place. Jobs may be in flight.
    ///
    /// # Errors
    /// [`Error::Tag`], and those of [`seal`](Self::seal). `data` then holds nothing new, but a
    /// fault may have zeroed it.
    pub fn open(
        &mut self,
        key: &Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), Error> {
        let job = self.submit(0, key, nonce, aad, data, Some(tag))?;
        self.finish_open(Opening(job), data)
    }

    /// Queues an encryption and returns at once. The nonce is spent, whatever happens next.
    ///
    /// # Errors
    /// [`Error::Busy`] if all the DMA slots but one are in use; that one is kept for
    /// [`seal`](Self::seal) and [`open`](Self::open). Also [`Error::Length`], [`Error::Config`], or
    /// a fault.
    pub fn submit_seal(
        &mut self,
        key: &Key,
        nonce: &[u8; 12],
        aad: &[u8],
        plaintext: &[u8],
    ) -> Result<Sealing, Error> {
        self.submit(1, key, nonce, aad, plaintext, None)
            .map(Sealing)
    }

    /// Queues a decryption and returns at once.
    ///
    /// # Errors
    /// As for [`submit_seal`](Self::submit_seal).
    pub fn submit_open(
        &mut self,
        key: &Key,
        nonce: &[u8; 12],
        aad: &[u8],
        ciphertext: &[u8],
        tag: &[u8; 16],
    ) -> Result<Opening, Error> {
        self.submit(1, key, nonce, aad, ciphertext, Some(tag))
            .map(Opening)
    }

    /// Whether finishing `job` would return at once, be it with an error. On a hung core this
    /// stays false: finish the job to find out.
    pub fn is_ready(&mut self, job: &impl Pending) -> bool {
        self.answered(self.serial(job.job())) != Ok(None)
    }

    /// Waits until `job` [is ready](Self::is_ready); a hung core makes it so at the deadline.
    /// Dropping the future loses nothing.
    #[cfg(feature = "async")]
    pub async fn ready(&mut self, job: &impl Pending, wait: &mut impl crate::wait::AsyncWait) {
        let (serial, timeout) = (self.serial(job.job()), self.timeout());
        let waited = crate::wait::sleep_until_async(wait, timeout, || self.answered(serial)).await;
        // Finishing the job reports the error.
        let _ = self.note(waited);
    }

    /// Waits for an encryption, writes its ciphertext, and returns the tag.
    ///
    /// # Errors
    /// [`Error::Length`] unless `ciphertext` is as long as the plaintext; [`Error::KeyLost`];
    /// [`Error::Reset`] if [`recover`](Self::recover) dropped the job, or it is another driver's;
    /// or a fault. The job is over, and `ciphertext`, where the plaintext may still be, is zeroed.
    pub fn finish_seal(&mut self, job: Sealing, ciphertext: &mut [u8]) -> Result<[u8; 16], Error> {
        let mut tag = [0; 16];
        self.finish(job.0, ciphertext, Some(&mut tag))
            .inspect_err(|_| ciphertext.fill(0))?;
        Ok(tag)
    }

    /// Waits for a decryption and, if the tag is right, writes its plaintext.
    ///
    /// # Errors
    /// [`Error::Tag`], and those of [`finish_seal`](Self::finish_seal). No text is released.
    pub fn finish_open(&mut self, job: Opening, plaintext: &mut [u8]) -> Result<(), Error> {
        self.finish(job.0, plaintext, None)
    }

    /// Gives a job up. Its result is wiped unread.
    pub fn cancel(&mut self, job: impl Pending) {
        self.queue.cancel(self.serial(job.job()));
        // This wipes a result that has already come. A fault stays, for the next call to report.
        let _ = self.answered(0);
    }

    /// Another driver's job counts as job 0, the first self-test's, which is long gone.
    fn serial(&self, job: Job) -> u64 {
        job.serial * u64::from(job.driver == self.number)
    }

    fn submit(
        &mut self,
        spare: usize,
        key: &Key,
        nonce: &[u8; 12],
        aad: &[u8],
        text: &[u8],
        tag: Option<&[u8; 16]>,
    ) -> Result<Job, Error> {
        let request = Request {
            slot: self.slot(key)?,
            nonce,
            aad,
            text,
            tag,
        };
        let (driver, len) = (self.number, text.len());
        if packet::longest(request.aad.len(), len) > self.queue.dma.max_packet() {
            return Err(Error::Length);
        }
        self.check()?;
        if self.queue.room() <= spare {
            self.answered(0)?;
        }
        if self.queue.room() <= spare {
            return Err(Error::Busy);
        }
        let timeout = self.timeout();
        let sent = poll_until(&mut self.wait, timeout, || self.queue.send(&request));
        self.note(sent).map(|serial| Job {
            driver,
            serial,
            len,
        })
    }

    fn answered(&mut self, serial: u64) -> Result<Option<()>, Error> {
        self.check()?;
        let answered = self.queue.poll(serial);
        self.note(answered)
    }

    /// Waits until the core has answered every job up to `serial`.
    pub(super) fn wait_for(&mut self, serial: u64) -> Result<(), Error> {
        self.check()?;
        if self.queue.is_answered(serial) {
            return Ok(());
        }
        let timeout = self.timeout();
        let waited = sleep_until(&mut self.wait, timeout, || self.queue.poll(serial));
        self.note(waited)
    }

    fn finish(
        &mut self,
        job: Job,
        text: &mut [u8],
        tag: Option<&mut [u8; 16]>,
    ) -> Result<(), Error> {
        if text.len() != job.len {
            self.cancel(Sealing(job));
            return Err(Error::Length);
        }
        let serial = self.serial(job);
        self.wait_for(serial)?;
        let response = self.queue.remove(serial).ok_or(Error::Reset)?;
        let read = |packet: &[u8]| packet::read_response(packet, serial as u16, text, tag);
        match self.queue.dma.release(response, read) {
            Ok(verdict @ (Ok(()) | Err(Error::Tag | Error::KeyLost))) => verdict,
            Ok(Err(fault)) => self.note(Err(fault)),
            Err(fault) => {
                // The text may have been copied before the engine failed.
                text.fill(0);
                self.note(Err(fault))
            }
        }
    }
}
