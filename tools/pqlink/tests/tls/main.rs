//! `pqlink tls connect`, and with the `dtls` feature the client against OpenSSL.
#![cfg(unix)]

mod command;
#[cfg(feature = "dtls")]
#[allow(dead_code)]
#[path = "../../../../hybrid-kem/tls/tests/suite/end.rs"]
mod end;
#[cfg(feature = "dtls")]
#[path = "../../../../hybrid-kem/tls/tests/suite/network.rs"]
mod network;
#[cfg(feature = "dtls")]
#[allow(dead_code)]
#[path = "../../../../hybrid-kem/tls/tests/suite/pki.rs"]
mod pki;
#[allow(dead_code)]
#[path = "../fleet/site.rs"]
mod site;
#[cfg(feature = "dtls")]
mod with_openssl;
