//! The gateway's messages on the management and update channels, on their way to flash.
//!
//! None needs to fit in RAM. Its start says whether it is wanted, the rest is written as it comes, and
//! it is verified where it lies.

use hybrid_kem::fleet::{CREDENTIAL_LEN, Credential, IssuerId, RevocationList};
use hybrid_kem::messages::{ChannelId, Memory, Messages, Piece};
use hybrid_kem::provider::Provider;
use hybrid_kem::storage::Storage;
use hybrid_kem::{Endpoint, RekeyPolicy};

use super::progress::{Transfer, Wear};
use super::{Event, FAILURE_PAUSE, Upkeep, tell};
use crate::codec::Reader;
use crate::manifest::{SUMMARY_LEN, Summary};
use crate::store::{Span, State};
use crate::wire::{Document, Downlink, Held, IMAGE_HEADER_LEN, Refused, Uplink};
use crate::{Bootloader, Error, Flash, WRITE_UNIT};

/// A [`Transfer`] is of a [`Document`], or else of this.
const IMAGE: u8 = 0x80;
/// Where a credential has its issuer, serial and generation.
const HELD_AT: usize = 12;

/// How a message was dealt with.
enum Verdict {
    /// More of it must come.
    Wait,
    Taken(Option<Event>),
    /// It is declined, with or without a report.
    Refused(Option<Refused>),
}

impl<'k, F: Flash, B: Bootloader, P: Provider> Upkeep<'k, F, B, P> {
    pub(super) fn receive<S: Storage, R: RekeyPolicy, M: Memory>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        messages: &mut Messages<M>,
        channel: ChannelId,
    ) -> Result<Option<Event>, Error> {
        let lane = usize::from(channel == ChannelId::UPDATES);
        loop {
            // Each piece may move the store, and a second move erases what the link was lent before the first.
            self.relink(endpoint)?;
            let Some(piece) = messages.peek(channel) else {
                return Ok(None);
            };
            let (name, is_last) = (piece.name, piece.is_last());
            let (used, verdict) = self.on_piece(endpoint.provider_mut(), lane, &piece);
            if used > 0 || is_last && matches!(verdict, Verdict::Taken(_)) {
                messages.read_piece(channel, used.max(1));
            }
            // Neither call fails for the message in hand.
            let event = match verdict {
                Verdict::Wait => return self.relink(endpoint).map(|()| None),
                Verdict::Taken(event) => messages.acknowledge(name).ok().and(event),
                Verdict::Refused(_) if messages.refuse(name).is_err() => {
                    return self.relink(endpoint).map(|()| None);
                }
                Verdict::Refused(refused) => refused
                    .inspect(|&it| _ = tell(messages, Uplink::Refused(it)))
                    .map(Event::Refused),
            };
            self.progress.transfers[lane] = Transfer::default();
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    /// Returns how many of the piece's bytes are done with.
    fn on_piece(&mut self, provider: &mut P, lane: usize, piece: &Piece<'_>) -> (usize, Verdict) {
        let name = [piece.name.flow as u32, piece.name.number];
        if piece.offset == 0 {
            if !piece.is_last() && piece.data.len() < 1 + SUMMARY_LEN {
                return (0, Verdict::Wait);
            }
            match self.begin(piece) {
                Ok((kind, blob)) => {
                    let epoch = self.store.epoch();
                    self.progress.transfers[lane] = Transfer {
                        kind,
                        name,
                        epoch,
                        blob,
                    };
                }
                Err(Verdict::Taken(event)) => return (piece.data.len(), Verdict::Taken(event)),
                Err(verdict) => return (0, verdict),
            }
        }
        let transfer = self.progress.transfers[lane];
        let header = if transfer.kind == IMAGE {
            IMAGE_HEADER_LEN
        } else {
            1
        };
        let skipped = if piece.offset == 0 { header } else { 0 };
        let mut data = piece.data.get(skipped..).unwrap_or_default();
        if !piece.is_last() {
            data = &data[..data.len() - data.len() % WRITE_UNIT];
        }
        let is_ours = transfer.kind != 0 && transfer.name == name;
        let written = match transfer.kind {
            IMAGE if is_ours => self.write_image(data, piece.is_last()),
            _ if is_ours && transfer.epoch == self.store.epoch() => {
                let offset = piece.offset.saturating_sub(header as u32);
                self.store.fill(transfer.blob, offset, data)
            }
            // Its start has been lost, to a power cut or to the store's moving.
            _ => Err(Error::Busy),
        };
        match written {
            Ok(()) if !piece.is_last() => (skipped + data.len(), Verdict::Wait),
            Ok(()) if transfer.kind == IMAGE => (piece.data.len(), Verdict::Taken(None)),
            Ok(()) => (piece.data.len(), self.finish(provider, transfer)),
            Err(error) => {
                self.report_after(if error == Error::Busy {
                    1
                } else {
                    FAILURE_PAUSE
                });
                (0, Verdict::Refused(None))
            }
        }
    }

    /// Decides from its start whether a message is worth any flash, and reserves that.
    fn begin(&mut self, piece: &Piece<'_>) -> Result<(u8, Span), Verdict> {
        let downlink = Downlink::parse(piece.data).ok();
        let holdings = self
            .key
            .as_ref()
            .and(self.store.holdings())
            .ok_or(Error::UntrustedKey);
        let len = piece.len.saturating_sub(1);
        let (document, checked) = match downlink.filter(|it| it.channel() == piece.name.channel) {
            Some(Downlink::Ask) if piece.is_last() => {
                self.progress.owe_reports();
                return Err(Verdict::Taken(None));
            }
            Some(Downlink::Image { update, offset, .. }) => {
                let is_wanted =
                    self.wants_image(update, offset, piece.len - IMAGE_HEADER_LEN as u32);
                return is_wanted
                    .then_some((IMAGE, Span::NONE))
                    .ok_or(Verdict::Refused(None));
            }
            Some(Downlink::List(start)) => {
                let mut fields = Reader(start.get(1..).unwrap_or_default());
                let head = fields.array().map(IssuerId::new).zip(fields.u64());
                let check = |(issuer, version)| {
                    (
                        version,
                        holdings.and_then(|it| it.check_list(issuer, version)),
                    )
                };
                (Document::List, head.map(check))
            }
            Some(Downlink::Credential(start)) => {
                let held = Held::read(&mut Reader(start.get(HELD_AT..).unwrap_or_default()));
                let check = |held: Held| {
                    (
                        held.serial.into(),
                        holdings.and_then(|it| it.check_credential(held)),
                    )
                };
                (
                    Document::Credential,
                    held.filter(|_| len as usize == CREDENTIAL_LEN).map(check),
                )
            }
            Some(Downlink::Manifest(start)) => {
                let check = |it: Summary<'_>| (it.version, self.check_summary(&it));
                (Document::Update, Summary::peek(start).map(check))
            }
            _ => return Err(Verdict::Refused(None)),
        };
        let (number, checked) = checked.unwrap_or((0, Err(Error::Malformed)));
        let blob = checked
            .and_then(|()| self.afford(Wear::Document))
            .and_then(|()| self.store.reserve(len));
        blob.map(|blob| (document as u8, blob))
            .map_err(|error| refusal(document, number, error))
    }

    fn finish(&mut self, provider: &mut P, Transfer { kind, blob, .. }: Transfer) -> Verdict {
        let bytes = self.store.bytes(blob);
        let (document, number, event) = if kind == Document::List as u8 {
            let version = RevocationList::parse(bytes).map_or(0, |it| it.version());
            let issuer = self.store.check_list(provider, bytes);
            let stored = issuer.and_then(|issuer| self.store.set_list(issuer, blob));
            let stored = stored.inspect(|()| self.on_trust_changed());
            (
                Document::List,
                version,
                stored.map(|()| Event::ListUpdated(version)),
            )
        } else if kind == Document::Credential as u8 {
            let serial = Credential::parse(bytes).map_or(0, |it| it.claims().serial());
            let stored = self.store.check_renewal(provider, bytes).and_then(|()| {
                self.progress.renewal_wait = 0;
                self.change_trust(State {
                    next_credential: blob,
                    renewal_boots: 0,
                    ..*self.store.state()
                })
            });
            (
                Document::Credential,
                serial.into(),
                stored.map(|()| Event::CredentialReceived(serial)),
            )
        } else {
            let version = Summary::peek(bytes).map_or(0, |it| it.version);
            (
                Document::Update,
                version,
                self.take_manifest(blob)
                    .map(|()| Event::UpdateStarted(version)),
            )
        };
        match event {
            Ok(event) => {
                self.progress.refund(Wear::Document);
                Verdict::Taken(Some(event))
            }
            Err(error) => refusal(document, number, error),
        }
    }
}

fn refusal(document: Document, number: u64, error: Error) -> Verdict {
    Verdict::Refused(Some(Refused {
        document,
        number,
        error,
    }))
}
