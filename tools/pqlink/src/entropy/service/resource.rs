//! What the service answers, whichever way a request came in.

use zeroize::Zeroizing;

pub(crate) const MAX_BYTES: usize = 1024;
/// The widest number of the entropy-service paper's interface.
const MAX_NUMBER_BYTES: usize = 8;
/// What a client that cannot be served now is told to wait.
pub(crate) const RETRY_SECONDS: u8 = 1;

/// RFC 6690. The last two are prefixes, to which a count of bytes is added.
const LINKS: &str = "</health>;ct=50,\
    </entropy>;rt=\"entropy\";ct=42;title=\"/entropy/{1-1024}\",\
    </random_number>;rt=\"entropy\";ct=50;title=\"/random_number/{1-8}\"";

pub(crate) type Secret = Zeroizing<Vec<u8>>;

/// A count of `None` was missing or out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Entropy(Option<usize>),
    RandomNumber(Option<usize>),
    Health,
    Core,
}

/// Why a request was not given the source's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    RateLimited,
    Overloaded,
    Stalled,
    Source(trng_pool::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ok,
    BadRequest,
    NotFound,
    MethodNotAllowed,
    TooLarge,
    RateLimited,
    Unavailable,
}

/// With CoAP's numbers for them (RFC 7252 section 12.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text = 0,
    Links = 40,
    Bytes = 42,
    Json = 50,
}

/// Never to be cached.
pub(crate) struct Answer {
    pub(crate) status: Status,
    pub(crate) format: Format,
    pub(crate) body: Secret,
}

impl Resource {
    pub(crate) fn from_segments<'a>(segments: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        match Vec::from_iter(segments.take(3))[..] {
            [b"entropy"] => Some(Self::Entropy(None)),
            [b"entropy", digits] => Some(Self::Entropy(count(digits, MAX_BYTES))),
            [b"random_number"] => Some(Self::RandomNumber(None)),
            [b"random_number", digits] => Some(Self::RandomNumber(count(digits, MAX_NUMBER_BYTES))),
            [b"health"] => Some(Self::Health),
            [b".well-known", b"core"] => Some(Self::Core),
            _ => None,
        }
    }

    pub(crate) fn from_path(path: &str) -> Option<Self> {
        Self::from_segments(path.strip_prefix('/')?.split('/').map(str::as_bytes))
    }

    /// The bytes that an answer takes from the source.
    pub(crate) fn needs(self) -> usize {
        match self {
            Self::Entropy(count) | Self::RandomNumber(count) => count.unwrap_or(0),
            // The source is healthy if it delivers now. The byte is thrown away.
            Self::Health => 1,
            Self::Core => 0,
        }
    }

    pub(crate) fn format(self) -> Format {
        match self {
            Self::Entropy(_) => Format::Bytes,
            Self::RandomNumber(_) | Self::Health => Format::Json,
            Self::Core => Format::Links,
        }
    }

    /// `drawn` holds as many bytes as this [`needs`](Self::needs).
    pub(crate) fn answer(self, drawn: Result<Secret, Refusal>) -> Answer {
        let body = match (self, drawn) {
            (_, Err(why @ Refusal::RateLimited)) => return self.error(Status::RateLimited, why),
            (_, Err(why)) => return self.error(Status::Unavailable, why),
            (Self::Entropy(None), _) => {
                return self.error(Status::BadRequest, "ask for 1 to 1024 bytes");
            }
            (Self::RandomNumber(None), _) => {
                return self.error(Status::BadRequest, "ask for 1 to 8 bytes");
            }
            (Self::Entropy(_), Ok(bytes)) => bytes,
            (Self::RandomNumber(_), Ok(bytes)) => {
                let number = bytes.iter().fold(0, |sum, &it| sum << 8 | u64::from(it));
                // Sized at once, since growing would leave a copy behind.
                let mut json = Zeroizing::new(Vec::with_capacity(64));
                let text = format_args!(r#"{{"return":0,"random_number":{number}}}"#);
                _ = std::io::Write::write_fmt(&mut *json, text);
                json
            }
            (Self::Health, _) => Zeroizing::new(r#"{"status":"ok"}"#.into()),
            (Self::Core, _) => Zeroizing::new(LINKS.into()),
        };
        Answer {
            status: Status::Ok,
            format: self.format(),
            body,
        }
    }

    /// Every message is our own, and needs no escaping.
    fn error(self, status: Status, message: impl std::fmt::Display) -> Answer {
        let json = match self {
            Self::RandomNumber(_) => format!(r#"{{"return":1,"error_message":"{message}"}}"#),
            Self::Health => format!(r#"{{"status":"unavailable","reason":"{message}"}}"#),
            _ => return Answer::text(status, &message.to_string()),
        };
        Answer {
            format: Format::Json,
            ..Answer::text(status, &json)
        }
    }
}

fn count(digits: &[u8], most: usize) -> Option<usize> {
    let number = str::from_utf8(digits)
        .ok()
        .filter(|it| !it.starts_with('+'));
    number?.parse().ok().filter(|it| (1..=most).contains(it))
}

impl Answer {
    pub(crate) fn text(status: Status, message: &str) -> Self {
        Self {
            status,
            format: Format::Text,
            body: Zeroizing::new(message.into()),
        }
    }

    pub(crate) fn not_found() -> Self {
        Self::text(Status::NotFound, "see /.well-known/core")
    }

    pub(crate) fn only_get() -> Self {
        Self::text(Status::MethodNotAllowed, "only GET is served")
    }

    pub(crate) fn asks_to_retry(&self) -> bool {
        matches!(self.status, Status::RateLimited | Status::Unavailable)
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::RateLimited => "too many requests",
            Self::Overloaded => "too many requests are waiting for the source",
            Self::Stalled => "the noise source gave no samples in time",
            Self::Source(trng_pool::Error::Device) => {
                "the noise source has ended or cannot be read"
            }
            Self::Source(why) => return why.fmt(f),
        })
    }
}
