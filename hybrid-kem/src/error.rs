//! Why a call failed, a datagram was dropped, a handshake failed or a session ended.

use hybrid_kem_crypto::{BackendError, UnknownName};

use crate::fleet::CredentialError;

/// An enum whose `Display` text is each variant's documentation, followed by its cause if any.
macro_rules! reasons {
    (
        $(#[$doc:meta])*
        $name:ident { $($variant:ident $(($cause:ident: $type:ty))? = $text:literal,)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = $text] $variant $(($type))?,)*
        }

        impl $name {
            /// Every [`name`](Self::name), so that a metric can have all its series from the start.
            pub const NAMES: &[&str] = &[$($crate::label::label!($variant),)*];

            /// The variant's name in snake case, such as `bad_tag`: a stable label for logs and metrics.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $crate::label::label!($variant),)*
                }
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                match self {
                    $(Self::$variant $(($cause))? => {
                        f.write_str($text)?;
                        $(write!(f, ": {}", $cause)?;)?
                        Ok(())
                    })*
                }
            }
        }

        impl core::error::Error for $name {}
    };
}
pub(crate) use reasons;

reasons! {
    /// Why a setting, key or peer was refused. The endpoint is unchanged.
    ConfigError {
        UnknownName = "unknown name: a suite is psk, pinned or fleet, then mlkem512, mlkem768, mlkem1024 or xwing, then chacha or aesgcm, as in pinned-mlkem768-aesgcm",
        UnknownMedium = "unknown medium: choose ethernet, wifi, cellular, ble, lora, or lora-sf7 to lora-sf12",
        MalformedId = "an id is 16 hex digits",
        MtuTooSmall = "the MTU is below 64",
        BadInterval = "the retry interval is not between 1 ms and one hour, or the idle probe is zero",
        BadAges = "the soft key age must be at most half the hard one, and that at most the session age",
        NotConfigured = "the node has not been configured",
        IdChanged = "a node that has peers cannot change its id",
        EqualIds = "the peer has this node's own id",
        UnknownPeer = "there is no such peer",
        NoKeys = "a peer needs a key set",
        Unsupported = "the provider does not link this suite",
        DialOnly = "the provider only dials, so it cannot accept a peer",
        WrongPattern = "the suite's pattern does not fit this kind of key set",
        WrongKem = "the key or credential is for another KEM than the suite's",
        ZeroRoot = "the root is all zeros, or has a run of 0xFF bytes as erased flash has",
        BlankSeed = "the seed is all zeros, or has a run of 0xFF bytes as erased flash has",
        RootNotPrivate = "a psk key set, and a peer that is both dialled and accepted, need private roots",
        RootNotShared = "a key set for a whole fleet cannot have a private root",
        RootReused = "another peer already has this private root, so each could pose as the other",
        DuplicateKeySet = "two key sets have the same suite and gate",
        BadPublicKey = "the public key is malformed or blank",
        KeyMismatch = "the public key does not belong to the private one",
        Credential(cause: CredentialError) = "the node's own credential is unusable",
        Full = "the storage has no room for another peer, key set or issuer",
        Backend(cause: BackendError) = "the provider failed",
    }
}

impl From<UnknownName> for ConfigError {
    fn from(_: UnknownName) -> Self {
        Self::UnknownName
    }
}

reasons! {
    /// Why no record was made. The link stays usable unless it says that there is no session.
    SendError {
        NotConnected = "there is no session with the peer",
        TooLong = "the data does not fit in one record at the session's MTU",
        Busy = "the medium is busy: go round the loop, and try again at `ready_at`",
        BufferTooSmall = "the buffer is too small for the datagram",
        Backend(cause: BackendError) = "the cipher failed",
    }
}

macro_rules! drop_reasons {
    ($($variant:ident = $text:literal,)*) => {
        reasons! {
            /// Why a datagram was dropped. It drew no reply and changed only counters.
            ///
            /// Nothing here is authentic: anyone can cause any of these.
            DropReason { $($variant = $text,)* }
        }

        impl DropReason {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

drop_reasons! {
    Malformed = "the datagram is malformed",
    UnknownType = "the datagram is of another protocol or version",
    BadMtu = "the peer states an MTU below 64",
    Oversize = "the datagram is larger than the session's MTU",
    WrongId = "the peer dials another id than this node's: check its peer id",
    UnknownPeer = "no peer with the sender's id is accepted: check the ids",
    WrongSuite = "the peer offers a suite that is not configured for it: check the suite",
    WrongKey = "the handshake tag is wrong: check that both nodes have the same key",
    Revoked = "the sender's id is revoked",
    StaleCookie = "the cookie has expired, or a later one was used",
    BadCookie = "the cookie is not this node's: the peer's address changed or this node restarted",
    Crossed = "both nodes dialled, and this node's attempt goes on",
    NoSlot = "every handshake slot is busy",
    TableFull = "the peer table is full",
    NotReady = "the node has drawn no randomness yet, or its replies are not being sent",
    UnknownSession = "no session or handshake has this id: one of the nodes may have restarted",
    UnknownEpoch = "the record's epoch is wiped or not yet made",
    Duplicate = "the handshake is past this datagram",
    Replayed = "the record's counter was seen before, or is behind the window",
    BadTag = "the tag is wrong",
    Backend = "the cipher or the hash failed",
}

reasons! {
    /// Why a handshake or rekey ended without new keys.
    Failure {
        NoCookie = "nothing answered: check the address, both ids, the suite and the key",
        NoReply = "the peer knows the key but did not finish: check whether it is full or refuses this node's credential, and the path's loss and MTU",
        NotConfirmed = "the handshake finished but no record came back",
        Stalled = "the peer stopped in mid-handshake: it may have restarted, or its larger datagrams are lost",
        PeerSilent = "the peer does not answer: it may be asleep, restarted or out of reach",
        FragmentsLost = "the peer answers, but the rekey does not get through: check the path's MTU and loss",
        NotAuthentic = "the peer's message is not authentic",
        BadPublicKey = "the peer sent a malformed public key",
        Credential(cause: CredentialError) = "the peer's credential is refused",
        Evicted = "its buffer was given to another handshake",
        KeysRemoved = "its key set was removed",
        Backend(cause: BackendError) = "the provider failed",
    }
}

impl From<BackendError> for Failure {
    fn from(error: BackendError) -> Self {
        Self::Backend(error)
    }
}

reasons! {
    /// Why a session ended.
    DownReason {
        Closed = "this node closed it",
        ClosedByPeer = "the peer closed it",
        KeyExpired = "the key reached its hard age without a rekey",
        SessionExpired = "the session reached its hard age",
        KeyUsedUp = "the key reached its limit of records, blocks or forgeries without a rekey",
        EpochsUsedUp = "all 65,535 epochs are used",
        KeysRemoved = "its key set was removed",
        Credential(cause: CredentialError) = "the peer's credential no longer holds",
        Backend(cause: BackendError) = "the cipher could not load the new keys",
    }
}

reasons! {
    /// Why a snapshot gave no session. It is erased, and the link starts cold.
    ResumeError {
        Empty = "there is no snapshot",
        UnknownVersion = "the snapshot is damaged or of a later format",
        KeysRemoved = "the snapshot's peer or key set is not configured",
        Damaged = "the snapshot fails its integrity check",
        AlreadyUp = "the link already has a session",
        Ended(cause: DownReason) = "the session ended during the sleep",
    }
}
