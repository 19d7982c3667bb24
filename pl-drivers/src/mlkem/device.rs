use super::job::Job;
use super::map::{self, Outcome};
use super::{Core, Reply};
use crate::axi_dma::AxiDma;
use crate::registers::identify;
use crate::{DmaMemory, Error, Registers, Wait};

/// The core and its DMA engine, with the one job that they may be running.
pub(super) struct Device<'c, R: Registers, M: DmaMemory> {
    pub(super) core: &'c Core<R>,
    pub(super) fault: Option<Error>,
    dma: AxiDma<R, M>,
    job: Option<Job<'c, R>>,
}

impl<'c, R: Registers, M: DmaMemory> Device<'c, R, M> {
    pub(super) fn new(core: &'c Core<R>, dma: AxiDma<R, M>) -> Self {
        Self {
            core,
            fault: None,
            dma,
            job: None,
        }
    }

    pub(super) fn check_idle(&self) -> Result<(), Error> {
        match (self.fault, &self.job) {
            (Some(fault), _) => Err(fault),
            (None, Some(_)) => Err(Error::Busy),
            (None, None) => Ok(()),
        }
    }

    /// The command goes first, so that a refusal leaves no packet behind in the DMA engine.
    pub(super) fn start(&mut self, job: Job<'c, R>, [head, tail]: [&[u8]; 2]) -> Result<(), Error> {
        self.core.regs.write(map::COMMAND, job.command);
        let sent = outcome(self.core).and_then(|outcome| match outcome {
            Outcome::Running => self.dma.send(head.len() + tail.len(), |packet| {
                packet[..head.len()].copy_from_slice(head);
                packet[head.len()..].copy_from_slice(tail);
            }),
            Outcome::NoKey => Err(Error::KeyLost),
            _ => Err(Error::Device),
        });
        match sent {
            Ok(()) => self.job = Some(job),
            Err(Error::KeyLost) => {}
            Err(fault) => return Err(self.fail(fault)),
        }
        sent
    }

    pub(super) fn poll(&mut self, output: &mut [u8]) -> Result<Option<Reply<'c, R>>, Error> {
        self.fault.map_or(Ok(()), Err)?;
        let job = self.job.as_mut().ok_or(Error::Config)?;
        if output.len() != job.output_len {
            return Err(Error::Length);
        }
        let core = self.core;
        let arrived = self.dma.receive(|packet| match outcome(core)? {
            Outcome::Done => job.reply(packet, output),
            Outcome::BadKey => Err(Error::InvalidKey),
            _ => Err(Error::Device),
        });
        let result = match arrived {
            Ok(Some(reply)) => {
                self.job = None;
                reply.map(Some)
            }
            // The core may be done while its packet is still on the way.
            Ok(None) => outcome(core).and_then(|outcome| match outcome {
                Outcome::Running | Outcome::Done | Outcome::BadKey => Ok(None),
                Outcome::NoCommand | Outcome::NoKey => Err(Error::Device),
            }),
            Err(error) => Err(error),
        };
        result.map_err(|error| self.note(error))
    }

    /// Drops the job and brings both halves to a known state. Resident keys stay.
    pub(super) fn restart(&mut self, wait: &mut impl Wait) -> Result<(), Error> {
        self.stop();
        self.dma.reset(wait)?;
        identify(&self.core.regs, map::ID, map::MAJOR)?;
        self.core.regs.write(map::CONTROL, map::ENABLED);
        match outcome(self.core)? {
            Outcome::NoCommand => Ok(()),
            _ => Err(Error::Device),
        }
    }

    /// Passes on an error of `poll`, and latches it if it is the hardware's.
    pub(super) fn note(&mut self, error: Error) -> Error {
        match error {
            Error::Length | Error::InvalidKey | Error::Config => error,
            fault => self.fail(fault),
        }
    }

    /// Stops the core, and latches `fault`.
    pub(super) fn fail(&mut self, fault: Error) -> Error {
        self.stop();
        self.fault = Some(fault);
        fault
    }

    /// In this order, so that a half-made key is erased after the core can no longer install it.
    pub(super) fn stop(&mut self) {
        self.core.regs.write(map::CONTROL, 0);
        self.job = None;
    }
}

impl<R: Registers, M: DmaMemory> Drop for Device<'_, R, M> {
    fn drop(&mut self) {
        self.stop();
    }
}

fn outcome(core: &Core<impl Registers>) -> Result<Outcome, Error> {
    Outcome::from_status(core.regs.read(map::STATUS))
}
