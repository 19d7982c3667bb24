//! An HTTPS client that sends whatever it is given.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::crypto::SupportedKxGroup;
use rustls::crypto::aws_lc_rs::{self, kx_group};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::site::{PATIENCE, Site};

pub(crate) struct Https(pub(crate) BufReader<StreamOwned<ClientConnection, TcpStream>>);

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Https {
    pub(crate) fn connect(site: &Site, address: &str) -> Self {
        Self::offering(site, address, &[kx_group::X25519MLKEM768]).unwrap()
    }

    pub(crate) fn offering(
        site: &Site,
        address: &str,
        groups: &[&'static dyn SupportedKxGroup],
    ) -> io::Result<Self> {
        let (mut provider, mut roots) = (aws_lc_rs::default_provider(), RootCertStore::empty());
        provider.kx_groups = groups.to_vec();
        let authority = CertificateDer::from_pem_slice(&site.read("ca.pem")).unwrap();
        roots.add(authority).unwrap();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let name = "localhost".try_into().unwrap();
        let mut tls = ClientConnection::new(Arc::new(config), name).unwrap();
        let mut tcp = TcpStream::connect(address)?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(PATIENCE))?;
        tls.complete_io(&mut tcp)?;
        Ok(Self(BufReader::new(StreamOwned::new(tls, tcp))))
    }

    pub(crate) fn get(&mut self, target: &str) -> Response {
        self.send(&format!("GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
    }

    pub(crate) fn send(&mut self, request: &str) -> Response {
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "{head}");
        }
        let mut lines = head.lines();
        let len = lines.find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; len.unwrap().parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        let status = head[9..12].parse().unwrap();
        Response { status, head, body }
    }
}

impl Response {
    pub(crate) fn json(&self) -> serde_json::Value {
        assert!(self.head.contains("content-type: application/json\r\n"));
        serde_json::from_slice(&self.body).unwrap()
    }
}
