//! What a device and its gateway say on the management and update channels.
//!
//! The device reports what it has, and the gateway answers with whatever is newer. So a gateway
//! stores nothing, and a device trusts nothing that it says: every document is signed by someone else.
//! `docs/reference/protocol.md` has the layouts and the rules.

#[cfg(feature = "alloc")]
use alloc::vec::Vec;

use hybrid_kem::fleet::{Credential, IssuerId};
use hybrid_kem::messages::ChannelId;

use crate::codec::{Put, Reader};
use crate::manifest::{self, Summary, UpdateId};
use crate::{Error, MAX_ISSUERS};

/// The longest [`Uplink`].
pub(crate) const MAX_UPLINK_LEN: usize = 80;
/// The most of an image that a device asks for at once.
pub const MAX_FETCH_LEN: u32 = 16 * 1024;
/// What comes before the bytes of a [`Downlink::Image`].
pub(crate) const IMAGE_HEADER_LEN: usize = 21;

/// A message from a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Uplink<'a> {
    /// Its lists and its credential.
    Holdings(Holdings),
    /// Its firmware.
    Status(Status<'a>),
    /// A request for part of an image, which is also a report of progress.
    Fetch(Fetch),
    /// News of a refusal. The device reports again when it wants another try.
    Refused(Refused),
}

/// A message from a gateway.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Downlink<'a> {
    /// Asks the device to report again, as it does at the start of each session.
    Ask,
    /// A revocation list.
    List(&'a [u8]),
    /// A renewed credential.
    Credential(&'a [u8]),
    /// The manifest of an update.
    Manifest(&'a [u8]),
    /// The answer to a [`Fetch`].
    Image {
        /// Which update.
        update: UpdateId,
        /// Where in its image the bytes lie.
        offset: u32,
        /// The bytes.
        bytes: &'a [u8],
    },
}

/// The lists and the credential that a device has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holdings {
    /// Its newest credential.
    pub credential: Held,
    /// That credential has yet to bring a session up, and the device keeps the one before it.
    pub renewing: bool,
    /// Its issuers in the order in which it came to trust them, each with the version of its list.
    pub issuers: [Option<(IssuerId, Option<u64>)>; MAX_ISSUERS],
}

/// What places a credential before or after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    /// Its issuer.
    pub issuer: IssuerId,
    /// Its generation.
    pub generation: u32,
    /// Its serial.
    pub serial: u32,
}

/// A device's firmware, and how its latest update stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status<'a> {
    /// The kind of device.
    pub product: &'a str,
    /// The version that it runs.
    pub running: u64,
    /// The highest version that it has rolled back, or zero.
    pub rolled_back: u64,
    /// How far [`update`](Self::update) has come.
    pub stage: Stage,
    /// The latest update that it has begun to install. It means nothing in [`Stage::Idle`].
    pub update: UpdateId,
    /// How much of that image it has.
    pub offset: u32,
}

/// How far a device's latest update has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Stage {
    /// There is none.
    #[default]
    Idle = 0,
    /// The manifest has verified, and the image is being fetched.
    Downloading = 1,
    /// The image has verified, and runs after the next reset.
    Ready = 2,
    /// The image has brought the link up, and stays.
    Installed = 3,
    /// The image did not bring the link up, and the earlier one runs again.
    RolledBack = 4,
    /// The device takes no updates: it has no update key.
    Disabled = 5,
}

/// A request for part of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetch {
    /// Which update.
    pub update: UpdateId,
    /// Where the part begins. The device has all that comes before.
    pub offset: u32,
    /// Its length, from 1 to [`MAX_FETCH_LEN`].
    pub len: u32,
}

/// Why a device has not taken something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Refused {
    /// What it was.
    pub document: Document,
    /// The version of a list or an update, or a credential's serial. It is zero if none was found.
    pub number: u64,
    /// Why.
    pub error: Error,
}

/// The signed things that a device takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Document {
    /// A revocation list.
    List = 1,
    /// A credential.
    Credential = 2,
    /// A manifest, or its image.
    Update = 3,
}

impl<'a> Uplink<'a> {
    /// Reads a message of either channel. Bytes after the known fields are for later versions.
    ///
    /// # Errors
    /// [`Error::Malformed`], also for an unknown type. A gateway ignores such a message.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let reader = &mut Reader(bytes);
        let uplink = match reader.u8() {
            Some(1) => Holdings::read(reader).map(Self::Holdings),
            Some(2) => Status::read(reader).map(Self::Status),
            Some(3) => Fetch::read(reader).map(Self::Fetch),
            Some(4) => Refused::read(reader).map(Self::Refused),
            _ => None,
        };
        uplink.ok_or(Error::Malformed)
    }

    /// The channel that it travels on.
    pub const fn channel(&self) -> ChannelId {
        match self {
            Self::Holdings(_) => ChannelId::MANAGEMENT,
            Self::Status(_) | Self::Fetch(_) => ChannelId::UPDATES,
            Self::Refused(refused) => refused.document.channel(),
        }
    }

    /// Its bytes.
    pub fn encode(&self) -> impl core::ops::Deref<Target = [u8]> + use<> {
        let mut out = heapless::Vec::<u8, MAX_UPLINK_LEN>::new();
        match self {
            Self::Holdings(it) => {
                let issuers = it.issuers.iter().flatten();
                out.put(&[
                    &[1, it.renewing.into()],
                    &it.credential.issuer.to_bytes(),
                    &it.credential.serial.to_be_bytes(),
                    &it.credential.generation.to_be_bytes(),
                    &[issuers.clone().count() as u8],
                ]);
                for (id, list) in issuers {
                    let version = list.unwrap_or(0).to_be_bytes();
                    out.put(&[&id.to_bytes(), &[list.is_some().into()], &version]);
                }
            }
            Self::Status(it) => {
                let product = manifest::product(it.product.as_bytes()).unwrap_or_default();
                out.put(&[
                    &[2, it.stage as u8],
                    &it.running.to_be_bytes(),
                    &it.rolled_back.to_be_bytes(),
                    &it.update.to_bytes(),
                    &it.offset.to_be_bytes(),
                    &[product.len() as u8],
                    product.as_bytes(),
                ]);
            }
            Self::Fetch(it) => out.put(&[
                &[3],
                &it.update.to_bytes(),
                &it.offset.to_be_bytes(),
                &it.len.to_be_bytes(),
            ]),
            Self::Refused(it) => out.put(&[
                &[4, it.document as u8, it.error.code()],
                &it.number.to_be_bytes(),
            ]),
        }
        out
    }
}

impl<'a> Downlink<'a> {
    /// Reads a message, or as much of its start as has arrived. The document in it is not looked at.
    ///
    /// # Errors
    /// [`Error::Malformed`], also for an unknown type.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut reader = Reader(bytes);
        let mut read = || match reader.u8()? {
            0x81 => Some(Self::Ask),
            0x82 => Some(Self::List(reader.0)),
            0x83 => Some(Self::Credential(reader.0)),
            0x84 => Some(Self::Manifest(reader.0)),
            0x85 => Some(Self::Image {
                update: UpdateId::read(&mut reader)?,
                offset: reader.u32()?,
                bytes: reader.0,
            }),
            _ => None,
        };
        read().ok_or(Error::Malformed)
    }

    /// The channel that it travels on.
    pub const fn channel(&self) -> ChannelId {
        match self {
            Self::Ask | Self::List(_) | Self::Credential(_) => ChannelId::MANAGEMENT,
            Self::Manifest(_) | Self::Image { .. } => ChannelId::UPDATES,
        }
    }

    /// Its bytes.
    #[cfg(feature = "alloc")]
    pub fn to_vec(&self) -> Vec<u8> {
        match *self {
            Self::Ask => [0x81].into(),
            Self::List(list) => [&[0x82], list].concat(),
            Self::Credential(credential) => [&[0x83], credential].concat(),
            Self::Manifest(manifest) => [&[0x84], manifest].concat(),
            Self::Image {
                update,
                offset,
                bytes,
            } => [
                &[0x85],
                &update.to_bytes()[..],
                &offset.to_be_bytes(),
                bytes,
            ]
            .concat(),
        }
    }
}

impl core::fmt::Debug for Downlink<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let (name, bytes) = match *self {
            Self::Ask => return f.write_str("Ask"),
            Self::List(bytes) => ("List", bytes),
            Self::Credential(bytes) => ("Credential", bytes),
            Self::Manifest(bytes) => ("Manifest", bytes),
            Self::Image { bytes, .. } => ("Image", bytes),
        };
        write!(f, "{name}({} bytes)", bytes.len())
    }
}

impl Holdings {
    /// Whether a list is from one of the device's issuers, and newer than the one that it has.
    pub fn wants_list(&self, issuer: IssuerId, version: u64) -> bool {
        self.check_list(issuer, version).is_ok()
    }

    /// Whether the credential is newer than the device's: from an issuer that the device came to
    /// trust later, or from the same with a higher generation, or else with a higher serial.
    pub fn wants_credential(&self, credential: Held) -> bool {
        self.check_credential(credential).is_ok()
    }

    pub(crate) fn check_list(&self, issuer: IssuerId, version: u64) -> Result<(), Error> {
        match self.issuers.iter().flatten().find(|it| it.0 == issuer) {
            None => Err(Error::UntrustedKey),
            Some(&(_, held)) if Some(version) <= held => Err(Error::NotNewer),
            Some(_) => Ok(()),
        }
    }

    pub(crate) fn check_credential(&self, offered: Held) -> Result<(), Error> {
        let rank = |held: Held| {
            let mut issuers = self.issuers.iter().flatten();
            let place = issuers.position(|it| it.0 == held.issuer)?;
            Some((place, held.generation, held.serial))
        };
        match rank(offered) {
            None => Err(Error::UntrustedKey),
            offered if offered <= rank(self.credential) => Err(Error::NotNewer),
            Some(_) => Ok(()),
        }
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let renewing = reader.flag()?;
        let credential = Held::read(reader)?;
        let mut issuers = [None; MAX_ISSUERS];
        for issuer in issuers.get_mut(..reader.u8()?.into())? {
            let (id, has_list, version) = (reader.array()?, reader.flag()?, reader.u64()?);
            *issuer = Some((IssuerId::new(id), has_list.then_some(version)));
        }
        Some(Self {
            credential,
            renewing,
            issuers,
        })
    }
}

impl Held {
    /// The fields are in the order that a credential has them in.
    pub(crate) fn read(reader: &mut Reader<'_>) -> Option<Self> {
        Some(Self {
            issuer: IssuerId::new(reader.array()?),
            serial: reader.u32()?,
            generation: reader.u32()?,
        })
    }
}

impl From<&Credential<'_>> for Held {
    fn from(credential: &Credential<'_>) -> Self {
        Self {
            issuer: credential.issuer(),
            generation: credential.claims().generation(),
            serial: credential.claims().serial(),
        }
    }
}

impl<'a> Status<'a> {
    /// Whether to offer this update: it is for the device's product, is higher than any version that
    /// the device has run or rolled back, and is not the one that it is fetching.
    pub fn wants(&self, update: &Summary<'_>) -> bool {
        self.check(update).is_ok()
    }

    pub(crate) fn check(&self, update: &Summary<'_>) -> Result<(), Error> {
        match self.stage {
            _ if update.product != self.product => Err(Error::WrongProduct),
            _ if update.version <= self.running => Err(Error::NotNewer),
            _ if update.version <= self.rolled_back => Err(Error::RolledBack),
            Stage::Downloading if update.id() == self.update => Err(Error::NotNewer),
            Stage::Disabled => Err(Error::UntrustedKey),
            Stage::Ready => Err(Error::Busy),
            _ => Ok(()),
        }
    }

    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let code = reader.u8()?;
        let stage = Stage::ALL.into_iter().find(|&it| it as u8 == code)?;
        let (running, rolled_back) = (reader.u64()?, reader.u64()?);
        let (update, offset, len) = (UpdateId::read(reader)?, reader.u32()?, reader.u8()?);
        Some(Self {
            product: manifest::product(reader.bytes(len.into())?)?,
            running,
            rolled_back,
            stage,
            update,
            offset,
        })
    }
}

impl Stage {
    pub(crate) const ALL: [Self; 6] = [
        Self::Idle,
        Self::Downloading,
        Self::Ready,
        Self::Installed,
        Self::RolledBack,
        Self::Disabled,
    ];

    /// A stable label for logs and topics, such as `rolled_back`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Downloading => "downloading",
            Self::Ready => "ready",
            Self::Installed => "installed",
            Self::RolledBack => "rolled_back",
            Self::Disabled => "disabled",
        }
    }
}

impl Fetch {
    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let (update, offset, len) = (UpdateId::read(reader)?, reader.u32()?, reader.u32()?);
        let sound = (1..=MAX_FETCH_LEN).contains(&len) && offset.checked_add(len).is_some();
        sound.then_some(Self {
            update,
            offset,
            len,
        })
    }
}

impl Refused {
    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let [document, error] = reader.array()?;
        let documents = [Document::List, Document::Credential, Document::Update];
        Some(Self {
            document: documents.into_iter().find(|&it| it as u8 == document)?,
            error: Error::from_code(error),
            number: reader.u64()?,
        })
    }
}

impl Document {
    /// `list`, `credential` or `update`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::List => "list",
            Self::Credential => "credential",
            Self::Update => "update",
        }
    }

    pub(crate) const fn channel(self) -> ChannelId {
        match self {
            Self::List | Self::Credential => ChannelId::MANAGEMENT,
            Self::Update => ChannelId::UPDATES,
        }
    }
}
