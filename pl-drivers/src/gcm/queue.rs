//! Which response belongs to which job. Jobs are numbered, and the core answers them in order.

use super::packet::Request;
use crate::axi_dma::{AxiDma, Config, Packet};
use crate::{DmaMemory, Error, Registers, Wait};

pub(super) struct Queue<R: Registers, M: DmaMemory> {
    pub(super) dma: AxiDma<R, M>,
    entries: [Option<Entry>; Config::MAX_SLOTS],
    submitted: u64,
    answered: u64,
}

struct Entry {
    serial: u64,
    key_slot: u8,
    response: Option<Packet>,
    cancelled: bool,
}

impl<R: Registers, M: DmaMemory> Queue<R, M> {
    pub(super) fn new(dma: AxiDma<R, M>) -> Self {
        Self {
            dma,
            entries: Default::default(),
            submitted: 0,
            answered: 0,
        }
    }

    /// Drops every job. Numbers are never used again, so a dropped job matches no later one.
    pub(super) fn reset(&mut self, wait: &mut impl Wait) -> Result<(), Error> {
        (self.entries, self.answered) = (Default::default(), self.submitted);
        self.dma.reset(wait)
    }

    pub(super) fn room(&self) -> usize {
        self.dma.slots() - self.entries.iter().flatten().count()
    }

    /// Needs [`room`](Self::room). `None` means that the engine has yet to mark as sent a request
    /// whose response has already come.
    pub(super) fn send(&mut self, request: &Request<'_>) -> Result<Option<u64>, Error> {
        let serial = self.submitted;
        let free = self.entries.iter_mut().find(|entry| entry.is_none());
        let free = free.ok_or(Error::Busy)?;
        match self
            .dma
            .send(request.len(), |packet| request.write(serial as u16, packet))
        {
            Err(Error::Busy) => return Ok(None),
            sent => sent?,
        }
        *free = Some(Entry {
            serial,
            key_slot: request.slot,
            response: None,
            cancelled: false,
        });
        self.submitted += 1;
        Ok(Some(serial))
    }

    pub(super) fn is_answered(&self, serial: u64) -> bool {
        serial < self.answered
    }

    /// Files the responses that have come, wipes the unwanted ones, and says if `serial` is there.
    pub(super) fn poll(&mut self, serial: u64) -> Result<Option<()>, Error> {
        // Each round fills an entry or fails, so a babbling core cannot keep this going.
        while let Some(response) = self.dma.take()? {
            self.entry(self.answered).ok_or(Error::Device)?.response = Some(response);
            self.answered += 1;
        }
        for entry in &mut self.entries {
            let unwanted = entry.take_if(|entry| entry.cancelled && entry.response.is_some());
            if let Some(response) = unwanted.and_then(|entry| entry.response) {
                self.dma.release(response, |_| ())?;
            }
        }
        Ok(self.is_answered(serial).then_some(()))
    }

    pub(super) fn cancel(&mut self, serial: u64) {
        if let Some(entry) = self.entry(serial) {
            entry.cancelled = true;
        }
    }

    /// Ends an answered job.
    pub(super) fn remove(&mut self, serial: u64) -> Option<Packet> {
        let mut entries = self.entries.iter_mut();
        entries
            .find_map(|entry| entry.take_if(|entry| entry.serial == serial))?
            .response
    }

    /// The latest job under the key in `key_slot`.
    pub(super) fn last_user(&self, key_slot: u8) -> Option<u64> {
        let users = self
            .entries
            .iter()
            .flatten()
            .filter(|entry| entry.key_slot == key_slot);
        users.map(|entry| entry.serial).max()
    }

    fn entry(&mut self, serial: u64) -> Option<&mut Entry> {
        self.entries
            .iter_mut()
            .flatten()
            .find(|entry| entry.serial == serial)
    }
}
