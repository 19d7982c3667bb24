//! A session at rest in retained RAM. `docs/reference/protocol.md` gives the layout.

use super::liveness::Silence;
use super::replay::ReplayWindow;
use super::{Binding, Epoch, Epochs, Liveness, Previous, Rekey, Retained, Session};
use crate::bytes::{self, Reader};
use crate::context::Context;
use crate::fleet::{Certified, Claims};
use crate::keys::{KeySet, KeySetId};
use crate::noise::Keys;
use crate::path::Path;
use crate::provider::{BackendError, CipherKey, Provider};
use crate::time::Since;
use crate::{
    Address, Cipher, DownReason, Instant, MIN_MTU, NodeId, RekeyReason, ResumeError, Suite,
};

const VERSION: u8 = 2;
/// The version, and two ids that are equal, as no session's are.
const NO_SESSION: [u8; 17] = [VERSION, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
const LABEL: &[u8] = b"pqlink1 snapshot";
const REASONS: [RekeyReason; 6] = [
    RekeyReason::Application,
    RekeyReason::Peer,
    RekeyReason::Age,
    RekeyReason::Volume,
    RekeyReason::Anomaly,
    RekeyReason::Congestion,
];

/// What a snapshot keeps of the node, beside the session. Both are in milliseconds.
#[derive(Default)]
pub(crate) struct NodeState {
    /// The calendar at suspension, or zero.
    pub(crate) unix_time: u64,
    /// The silence that the duty cycle still asked for.
    pub(crate) silence_owed: u64,
}

impl Retained<'_> {
    /// Spares a waking device the signature operation with which its own credential is
    /// [checked](KeySet::fleet), if this memory holds a session that came up under `keys`. Otherwise
    /// the set is returned as it is, so a damaged credential is still named at the first boot that
    /// has to dial.
    #[must_use]
    pub fn vouch_for<'k, P: Provider>(&self, mut keys: KeySet<'k, P>) -> KeySet<'k, P> {
        let mut reader = Reader(self.memory);
        let (version, _ids) = (reader.u8(), reader.array::<16>());
        keys.proven = matches!(version, Some(1..=VERSION)) && reader.array() == Some(&keys.id);
        keys
    }

    /// Writes `session`, which the caller then destroys before anything else can use it.
    pub(crate) fn store<P: Provider>(
        &mut self,
        hash: &mut P::Hash,
        session: &Session<CipherKey<P>>,
        peer: NodeId,
        keys: &KeySet<'_, P>,
        node: &NodeState,
        context: &Context,
    ) -> Result<(), BackendError> {
        let mut out = Writer {
            rest: self.memory,
            now: context.now,
        };
        let binding = &session.binding;
        let (top, answered, due, last_init) = session.rekey.to_saved();
        let due = due.and_then(|due| REASONS.iter().position(|&reason| reason == due));
        out.put(&[
            &[VERSION],
            &context.config.id.to_bytes(),
            &peer.to_bytes(),
            &binding.key_set,
        ]);
        out.put(&[
            &[
                binding.suite.to_byte(),
                binding.initiator.into(),
                answered.into(),
            ],
            &[due.map_or(0, |index| index as u8 + 1)],
            &binding.local_sid.to_be_bytes(),
            &binding.remote_sid.to_be_bytes(),
            &binding.mtu.to_be_bytes(),
            &top.to_be_bytes(),
            &binding.address.encode(),
        ]);
        out.optional(binding.certified, |out, it| {
            out.put(&[&it.claims.encode(it.issuer)])
        });
        out.age(session.born);
        out.age(session.liveness.heard());
        out.optional(last_init, Writer::age);
        out.epoch(session.epochs.current());
        out.optional(session.epochs.next(), Writer::epoch);
        let (silence, answers_queries) = session.liveness.to_saved();
        let (terms, path) = (&session.terms, &binding.path);
        let flags = [
            silence.unanswered,
            silence.gone,
            answers_queries,
            session.knows_terms,
            terms.messages,
            session.claimed,
        ];
        out.put(&[
            &node.unix_time.to_be_bytes(),
            &node.silence_owed.to_be_bytes(),
            &[
                flags
                    .iter()
                    .rfold(0, |bits, &flag| bits << 1 | u8::from(flag)),
                silence.records,
                silence.wakes,
            ],
            &terms.ages[0].to_be_bytes(),
            &terms.ages[1].to_be_bytes(),
            &path.mtu.to_be_bytes(),
            &path.round_trip.to_be_bytes(),
        ]);
        out.age(session.size_probed);
        // The previous epoch is left out, or its receive key would outlive its time by the whole sleep.
        keys.gate
            .sign(hash, self.memory, LABEL)
            .inspect_err(|_| self.erase())?;
        self.flush();
        Ok(())
    }

    /// Keeps `node` through a sleep without a session. Otherwise a device that has refused an expired
    /// credential would forget the time, and accept it at its next wake.
    pub(crate) fn store_without_session<P: Provider>(
        &mut self,
        hash: &mut P::Hash,
        keys: &KeySet<'_, P>,
        node: &NodeState,
    ) {
        if node.unix_time != 0 || node.silence_owed != 0 {
            let fields = [node.unix_time, node.silence_owed].map(u64::to_be_bytes);
            bytes::write(self.memory, &[&NO_SESSION, fields.as_flattened()]);
            // Without its tag the record is ignored.
            _ = keys.gate.sign(hash, self.memory, LABEL);
            self.flush();
        }
    }

    /// Whether a release without the message layer wrote this, so that it may fill the layer's part.
    pub(crate) fn is_version_1(&self) -> bool {
        self.memory[0] == 1
    }

    /// Reads the session as it stands `slept` milliseconds later. The caller erases the snapshot
    /// before using it. `node` is filled in if the snapshot is of version 2.
    pub(crate) fn load<P: Provider>(
        &self,
        provider: &mut P,
        peer: NodeId,
        keys: &[KeySet<'_, P>],
        slept: u64,
        context: &Context,
        node: &mut NodeState,
    ) -> Result<Session<CipherKey<P>>, ResumeError> {
        if let Some(fields) = self.memory.strip_prefix(&NO_SESSION) {
            if keys.iter().any(|keys| {
                keys.gate
                    .verifies(provider.hash(), self.memory, LABEL)
                    .is_ok()
            }) {
                let mut reader = Reader(fields);
                [node.unix_time, node.silence_owed] = [(); 2].map(|()| reader.u64().unwrap_or(0));
            }
            return Err(ResumeError::Empty);
        }
        let mut input = Parser {
            reader: Reader(self.memory),
            now: context.now,
            slept,
        };
        let version = match input.reader.u8() {
            Some(version @ 1..=VERSION) => version,
            Some(0) => return Err(ResumeError::Empty),
            _ => return Err(ResumeError::UnknownVersion),
        };
        let ids = (input.reader.u64(), input.reader.u64());
        let key_set: Option<&KeySetId> = input.reader.array();
        let keys = (keys.iter().find(|keys| Some(&keys.id) == key_set))
            .filter(|_| ids == (Some(context.config.id.into()), Some(peer.into())))
            .ok_or(ResumeError::KeysRemoved)?;
        keys.gate
            .verifies(provider.hash(), self.memory, LABEL)
            .map_err(|error| match error {
                BackendError::Rejected => ResumeError::Damaged,
                _ => ResumeError::Ended(DownReason::Backend(error)),
            })?;
        let mut read = || {
            let reader = &mut input.reader;
            let suite = Suite::from_byte(reader.u8()?).filter(|&suite| suite == keys.suite)?;
            let cipher = suite.cipher();
            let &[initiator, answered, due] = reader.array()?;
            let (local_sid, remote_sid) = (reader.u32()?, reader.u32()?);
            let (mtu, top) = (reader.u16().filter(|&mtu| mtu >= MIN_MTU)?, reader.u16()?);
            let address = Address::decode(reader)?;
            let certified = input.optional(|input| {
                Claims::decode(&mut input.reader)
                    .map(|(claims, issuer)| Certified { issuer, claims })
            })?;
            let (key_set, initiator, leader) = (keys.id, initiator != 0, context.config.id < peer);
            let binding = Binding {
                suite,
                key_set,
                certified,
                initiator,
                leader,
                local_sid,
                remote_sid,
                mtu,
                path: Path::new(mtu),
                address,
            };
            let (born, heard, last_init) =
                (input.age()?, input.age()?, input.optional(Parser::age)?);
            let current = input.epoch(cipher)?;
            let epochs = match Epochs::load(provider.cipher(), &current) {
                Ok(epochs) => epochs,
                Err(error) => return Some(Err(ResumeError::Ended(DownReason::Backend(error)))),
            };
            let mut session = Session::new(&binding, epochs, context);
            let due = REASONS.get(usize::from(due).wrapping_sub(1)).copied();
            session.born = born;
            session.rekey = Rekey::from_saved((top, answered != 0, due, last_init));
            session
                .epochs
                .set_next(input.optional(|input| input.epoch(cipher))?);
            let mut liveness = (Silence::default(), false);
            if version > 1 {
                let reader = &mut input.reader;
                (node.unix_time, node.silence_owed) = (reader.u64()?, reader.u64()?);
                let &[flags, records, wakes] = reader.array()?;
                let (silence, flag) = (&mut liveness.0, |bit: u8| flags >> bit & 1 != 0);
                (silence.records, silence.wakes) = (records, wakes);
                (silence.unanswered, silence.gone, liveness.1) = (flag(0), flag(1), flag(2));
                (session.knows_terms, session.terms.messages, session.claimed) =
                    (flag(3), flag(4), flag(5));
                session.terms.ages = [reader.u32()?, reader.u32()?];
                session.binding.path.narrow_to(reader.u16()?);
                if let round_trip @ 1.. = reader.u32()? {
                    session.binding.path.sample(round_trip.into(), context);
                }
                session.size_probed = input.age()?;
            } else {
                let previous = input.optional(|input| {
                    Some(Previous::new(
                        input.epoch(cipher)?,
                        input.optional(Parser::age)?,
                    ))
                })?;
                session.epochs.set_previous(previous);
            }
            session.liveness = Liveness::from_saved(heard, liveness, context);
            Some(Ok(session))
        };
        read().unwrap_or(Err(ResumeError::Damaged))
    }
}

struct Writer<'a> {
    rest: &'a mut [u8],
    now: Instant,
}

impl Writer<'_> {
    fn put(&mut self, parts: &[&[u8]]) {
        let len = bytes::write(self.rest, parts);
        _ = self.rest.split_off_mut(..len);
    }

    fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.put(&[&[value.is_some().into()]]);
        if let Some(value) = value {
            write(self, value);
        }
    }

    fn age(&mut self, since: Since) {
        self.put(&[&since.age(self.now).to_be_bytes()]);
    }

    fn epoch(&mut self, epoch: &Epoch) {
        let keys = &epoch.keys;
        self.put(&[
            &epoch.number.to_be_bytes(),
            &keys.send,
            &keys.receive,
            &keys.chain,
            &keys.h,
        ]);
        self.age(epoch.derived);
        self.put(&[
            &epoch.counter.to_be_bytes(),
            &epoch.blocks.to_be_bytes(),
            &epoch.forgeries.to_be_bytes(),
            &epoch.window.end.to_be_bytes(),
        ]);
        epoch
            .window
            .seen
            .iter()
            .for_each(|word| self.put(&[&word.to_be_bytes()]));
    }
}

struct Parser<'a> {
    reader: Reader<'a>,
    now: Instant,
    slept: u64,
}

impl Parser<'_> {
    fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.reader.u8()? == 0 {
            Some(None)
        } else {
            read(self).map(Some)
        }
    }

    fn age(&mut self) -> Option<Since> {
        Some(Since::aged(
            self.reader.u64()?.saturating_add(self.slept),
            self.now,
        ))
    }

    fn epoch(&mut self, cipher: Cipher) -> Option<Epoch> {
        let number = self.reader.u16()?;
        let mut key = || self.reader.array::<32>().copied();
        let keys = Keys {
            send: key()?,
            receive: key()?,
            chain: key()?,
            h: key()?,
        };
        let derived = self.age()?;
        let reader = &mut self.reader;
        let counter = reader.u32()?;
        let blocks = reader
            .u64()
            .filter(|&blocks| blocks <= super::epoch::MAX_BLOCKS)?;
        let forgeries = reader.u64()?;
        let mut window = ReplayWindow {
            end: reader.u64().filter(|&end| end <= 1 << 32)?,
            ..ReplayWindow::EMPTY
        };
        for word in &mut window.seen {
            *word = reader.u32()?;
        }
        Some(Epoch {
            number,
            cipher,
            keys,
            derived,
            counter,
            blocks,
            forgeries,
            window,
        })
    }
}
