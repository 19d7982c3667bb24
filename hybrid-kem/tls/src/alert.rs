//! Alerts (RFC 8446, section 6), and the ways in which a connection ends.

use core::fmt;

use crate::{Error, Misbehaviour, SendError};

/// The description of an alert, by its number in the IANA registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Alert(pub u8);

macro_rules! alerts {
    ($($constant:ident = $number:literal, $name:literal, $meaning:literal;)*) => {
        impl Alert {
            $(
                #[doc = concat!("`", $name, "`: from a server, ", $meaning, ".")]
                pub const $constant: Self = Self($number);
            )*
        }

        impl fmt::Display for Alert {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($number => f.write_str(concat!($meaning, " (", $name, ")")),)*
                    number => write!(f, "it sent alert {number}"),
                }
            }
        }
    };
}

alerts! {
    CLOSE_NOTIFY = 0, "close_notify", "it closed the connection";
    UNEXPECTED_MESSAGE = 10, "unexpected_message", "it got a message out of turn";
    BAD_RECORD_MAC = 20, "bad_record_mac", "it could not decrypt a record";
    RECORD_OVERFLOW = 22, "record_overflow", "a record was too long for it";
    HANDSHAKE_FAILURE = 40, "handshake_failure",
        "it takes none of the post-quantum groups, ciphers or kinds of authentication offered";
    BAD_CERTIFICATE = 42, "bad_certificate", "it refused the client's certificate";
    UNSUPPORTED_CERTIFICATE = 43, "unsupported_certificate", "it takes no such client certificate";
    CERTIFICATE_REVOKED = 44, "certificate_revoked", "it holds the client's certificate revoked";
    CERTIFICATE_EXPIRED = 45, "certificate_expired", "the client's certificate is out of date";
    CERTIFICATE_UNKNOWN = 46, "certificate_unknown", "it refused the client's certificate";
    ILLEGAL_PARAMETER = 47, "illegal_parameter", "it refused a value, or the pre-shared key differs";
    UNKNOWN_CA = 48, "unknown_ca", "it does not trust the issuer of the client's certificate";
    ACCESS_DENIED = 49, "access_denied", "it does not admit this client";
    DECODE_ERROR = 50, "decode_error", "it could not parse a message";
    DECRYPT_ERROR = 51, "decrypt_error", "the client's signature or pre-shared key is wrong";
    PROTOCOL_VERSION = 70, "protocol_version", "it does not speak version 1.3";
    INSUFFICIENT_SECURITY = 71, "insufficient_security", "it demands stronger algorithms";
    INTERNAL_ERROR = 80, "internal_error", "it failed for a reason of its own";
    USER_CANCELED = 90, "user_canceled", "it is about to close the connection";
    MISSING_EXTENSION = 109, "missing_extension", "it needs an extension that was not sent";
    UNSUPPORTED_EXTENSION = 110, "unsupported_extension", "it refused an extension";
    UNRECOGNIZED_NAME = 112, "unrecognized_name", "it does not serve that name";
    UNKNOWN_PSK_IDENTITY = 115, "unknown_psk_identity", "it knows no key of that identity";
    CERTIFICATE_REQUIRED = 116, "certificate_required", "it demands a client certificate";
    NO_APPLICATION_PROTOCOL = 120, "no_application_protocol", "it speaks none of the ALPN protocols";
}

/// How far a connection is from its end.
#[derive(Default)]
pub(crate) struct Closure {
    error: Option<Error>,
    unsent: Option<Alert>,
    write_closed: bool,
    read_closed: bool,
}

impl Closure {
    /// Ends the connection. Only the first error counts.
    pub(crate) fn fail(&mut self, error: Error) -> Error {
        if self.error.is_none() {
            self.unsent = error.alert().filter(|_| !self.is_silent());
            self.write_closed = true;
        }
        *self.error.get_or_insert(error)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.error.map_or(Ok(()), Err)
    }

    pub(crate) fn check_writable(&self) -> Result<(), SendError> {
        match self.error {
            Some(error) => Err(SendError::Failed(error)),
            None if self.write_closed => Err(SendError::Closed),
            None => Ok(()),
        }
    }

    /// Closes the writing side alone (section 6.1).
    pub(crate) fn close(&mut self) {
        if !self.write_closed {
            (self.write_closed, self.unsent) = (true, Some(Alert::CLOSE_NOTIFY));
        }
    }

    pub(crate) fn is_read_closed(&self) -> bool {
        self.read_closed
    }

    /// Whether the last record has been sent.
    pub(crate) fn is_silent(&self) -> bool {
        self.write_closed && self.unsent.is_none()
    }

    /// The content of the alert record that is due. It is given out once.
    pub(crate) fn take_alert(&mut self) -> Option<[u8; 2]> {
        const WARNING: u8 = 1;
        const FATAL: u8 = 2;
        self.unsent.take().map(|alert| match alert {
            Alert::CLOSE_NOTIFY => [WARNING, alert.0],
            _ => [FATAL, alert.0],
        })
    }

    /// Takes an alert record's content. Every alert but two is an error, whatever its level.
    pub(crate) fn receive(&mut self, content: &[u8], established: bool) -> Result<(), Error> {
        let &[_level, description] = content else {
            return Err(Misbehaviour::Malformed.into());
        };
        match Alert(description) {
            Alert::CLOSE_NOTIFY if established => self.read_closed = true,
            Alert::USER_CANCELED => {}
            alert => return Err(Error::Alert(alert)),
        }
        Ok(())
    }
}
