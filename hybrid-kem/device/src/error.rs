//! Why a call failed, or the device refused what it was sent.

use core::fmt;

use hybrid_kem::fleet::{CredentialError, RevocationError};
use hybrid_kem::provider::BackendError;
use hybrid_kem::{ConfigError, messages};

macro_rules! errors {
    ($($code:literal $variant:ident $label:literal $text:literal,)*) => {
        /// Why a call failed, or the device refused what it was sent. A refusal travels to the gateway
        /// or the production line as one of these.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum Error {
            $(#[doc = $text] $variant,)*
            /// The link refused its settings or keys.
            Config(ConfigError),
            /// The message layer refused a call.
            Messages(messages::Error),
        }

        impl Error {
            /// A stable label for logs and metrics, such as `bad_signature`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                    Self::Config(cause) => cause.name(),
                    Self::Messages(cause) => cause.name(),
                }
            }

            pub(crate) const fn code(self) -> u8 {
                match self {
                    $(Self::$variant => $code,)*
                    Self::Config(_) | Self::Messages(_) => 0,
                }
            }

            pub(crate) const fn from_code(code: u8) -> Self {
                match code {
                    $($code => Self::$variant,)*
                    _ => Self::Other,
                }
            }
        }

        impl fmt::Display for Error {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => f.write_str($text),)*
                    Self::Config(cause) => cause.fmt(f),
                    Self::Messages(cause) => cause.fmt(f),
                }
            }
        }
    };
}

errors! {
    0 Other "other" "the device gave no known reason",
    1 Malformed "malformed" "it is malformed, cut short or of a later format",
    2 UntrustedKey "untrusted_key" "it is signed by a key that is not trusted",
    3 BadSignature "bad_signature" "its signature is wrong",
    4 NotNewer "not_newer" "the device has this or a later one",
    5 WrongHolder "wrong_holder" "the credential is for another id, KEM or role",
    6 Revoked "revoked" "the credential is revoked, or its issuer is being retired",
    7 Readmits "readmits" "the list would let in what the list in force has revoked",
    8 WrongProduct "wrong_product" "the update is for another product",
    9 RolledBack "rolled_back" "this version or a later one did not bring the link up, and was rolled back",
    10 TooLarge "too_large" "the image is larger than the device's slot",
    11 BadImage "bad_image" "the image is not the one that was signed",
    12 LockOut "lock_out" "the update would retire the last update key, or the issuer of the device's credential",
    13 TooManyKeys "too_many_keys" "a device holds at most two issuers and three update keys",
    14 Busy "busy" "the device cannot take it now, and will ask again",
    15 NoRoom "no_room" "the store has no room for it",
    16 Flash "flash" "the flash failed, or does not read back what was written",
    17 Layout "layout" "the store needs two equal halves of whole pages, each of 20 KiB to 16 MiB",
    18 UnknownFormat "unknown_format" "the store was written by later firmware",
    19 NotProvisioned "not_provisioned" "the device has not been provisioned",
    20 AlreadyProvisioned "already_provisioned" "the device is already provisioned",
    21 BadProduct "bad_product" "a product's name has 1 to 32 bytes, and no control characters",
    22 Random "random" "the random generator failed",
    23 Medium "medium" "the socket or line failed",
    24 RetainedTooSmall "retained_too_small" "the retained memory is too small for the outbox",
    25 Damaged "damaged" "what is in the store has changed since it was written",
    26 OtherKey "other_key" "the store holds another key",
}

impl core::error::Error for Error {}

impl From<ConfigError> for Error {
    fn from(cause: ConfigError) -> Self {
        Self::Config(cause)
    }
}

impl From<messages::Error> for Error {
    fn from(cause: messages::Error) -> Self {
        Self::Messages(cause)
    }
}

impl From<CredentialError> for Error {
    fn from(cause: CredentialError) -> Self {
        match cause {
            CredentialError::Malformed => Self::Malformed,
            CredentialError::BadSignature => Self::BadSignature,
            _ => Self::Config(ConfigError::Credential(cause)),
        }
    }
}

impl From<BackendError> for Error {
    fn from(cause: BackendError) -> Self {
        Self::Config(ConfigError::Backend(cause))
    }
}

impl From<RevocationError> for Error {
    fn from(cause: RevocationError) -> Self {
        match cause {
            RevocationError::UntrustedIssuer => Self::UntrustedKey,
            RevocationError::BadSignature => Self::BadSignature,
            RevocationError::NotNewer => Self::NotNewer,
            RevocationError::Readmits => Self::Readmits,
            RevocationError::Backend(cause) => cause.into(),
            _ => Self::Malformed,
        }
    }
}
