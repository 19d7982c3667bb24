//! Finding the server's name in its certificate (RFC 9525, section 6).
//!
//! Only the subject's alternative names count, never its common name.

use core::net::IpAddr;

use der::Tag;

use super::der::{Elements, context};
use crate::name::Name;
use crate::{CertificateError, ServerName};

const DNS_NAME: Tag = context(2, false);
const IP_ADDRESS: Tag = context(7, false);

pub(super) fn find(
    mut names: Elements<'_>,
    wanted: ServerName<'_>,
) -> Result<(), CertificateError> {
    while !names.is_empty() {
        let presented = names.any()?;
        let found = match (presented.tag, wanted.0) {
            (DNS_NAME, Name::Host(host)) => covers(presented.value, host),
            (IP_ADDRESS, Name::Address(IpAddr::V4(it))) => presented.value == it.octets(),
            (IP_ADDRESS, Name::Address(IpAddr::V6(it))) => presented.value == it.octets(),
            _ => false,
        };
        if found {
            return Ok(());
        }
    }
    Err(CertificateError::WrongName)
}

/// Section 6.3: a wildcard is the whole leftmost label, and stands for exactly one. One that would
/// cover a whole top-level domain covers nothing.
///
/// `host` has been checked, so a pattern with any other odd byte cannot equal it.
fn covers(pattern: &[u8], host: &[u8]) -> bool {
    match pattern {
        [b'*', b'.', parent @ ..] => {
            let mut rest = host;
            while let [first, later @ ..] = rest {
                if *first == b'.' {
                    return parent.contains(&b'.') && parent.eq_ignore_ascii_case(later);
                }
                rest = later;
            }
            false
        }
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_is_one_whole_leftmost_label() {
        for (pattern, host, expected) in [
            ("a.example.com", "A.Example.COM", true),
            ("*.example.com", "a.example.com", true),
            ("*.example.com", "example.com", false),
            ("*.example.com", "a.b.example.com", false),
            ("*.example.com", "aexample.com", false),
            ("a*.example.com", "ab.example.com", false),
            ("a.*.com", "a.example.com", false),
            ("*.com", "example.com", false),
            ("*", "localhost", false),
            ("example.com\0.other.org", "example.com", false),
            ("example.com", "example.com.other.org", false),
            ("", "example.com", false),
        ] {
            let found = covers(pattern.as_bytes(), host.as_bytes());
            assert_eq!(found, expected, "{pattern:?} for {host}");
        }
    }
}
