//! `connect` and `listen` on quinn: standard input to standard output, over one stream.
//!
//! It has quinn's defaults but for NewReno, AES-256-GCM and, if one is given, the datagram size.

use std::io::{Read, Write};
use std::sync::Arc;

use quinn::congestion::NewRenoConfig;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{ClientConfig, Endpoint, MtuDiscoveryConfig, ServerConfig, TransportConfig};
use rustls::crypto::ring::cipher_suite::{TLS13_AES_128_GCM_SHA256, TLS13_AES_256_GCM_SHA384};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::sync::mpsc;

const PIECE: usize = 64 * 1024;
/// The pieces between the runtime and the thread that reads or writes the pipe.
const QUEUE: usize = 16;

/// The arguments are `listen` or `connect`, the address, a file for the certificate, and the size of
/// a datagram or `discover`.
pub fn main(arguments: &[String]) {
    let [role, address, certificate, size] = arguments else {
        panic!("usage: messages quic listen|connect ADDRESS CERTIFICATE SIZE|discover");
    };
    let mut transport = TransportConfig::default();
    transport.congestion_controller_factory(Arc::new(NewRenoConfig::default()));
    if let Ok(size) = size.parse() {
        let mut discovery = MtuDiscoveryConfig::default();
        discovery.upper_bound(size);
        transport.mtu_discovery_config(Some(discovery));
    }
    // QUIC's first packets need the second suite.
    #[allow(deprecated, reason = "the command's ciphers are `ring`'s too")]
    let provider = Arc::new(CryptoProvider {
        cipher_suites: vec![TLS13_AES_256_GCM_SHA384, TLS13_AES_128_GCM_SHA256],
        ..ring::default_provider()
    });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let (transport, runtime) = (Arc::new(transport), runtime.unwrap());
    match role.as_str() {
        "listen" => runtime.block_on(listen(address, certificate, provider, transport)),
        _ => runtime.block_on(connect(address, certificate, provider, transport)),
    }
}

async fn listen(
    address: &str,
    certificate: &str,
    provider: Arc<CryptoProvider>,
    transport: Arc<TransportConfig>,
) {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    std::fs::write(certificate, identity.cert.der()).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let tls = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into());
    let tls = QuicServerConfig::try_from(tls.unwrap()).unwrap();
    let mut config = ServerConfig::with_crypto(Arc::new(tls));
    config.transport_config(transport);
    let endpoint = Endpoint::server(config, address.parse().unwrap()).unwrap();
    eprintln!("listening on {}", endpoint.local_addr().unwrap());

    let (pieces, mut queue) = mpsc::channel::<Vec<u8>>(QUEUE);
    let writer = std::thread::spawn(move || {
        let mut out = unbuffered_stdout();
        while let Some(piece) = queue.blocking_recv() {
            out.write_all(&piece).unwrap();
        }
    });
    let connection = endpoint.accept().await.unwrap().await.unwrap();
    let mut stream = connection.accept_uni().await.unwrap();
    let mut buffer = vec![0; PIECE];
    while let Ok(Some(len)) = stream.read(&mut buffer).await {
        pieces.send(buffer[..len].into()).await.unwrap();
    }
    drop(pieces);
    writer.join().unwrap();
    connection.closed().await;
}

/// `Stdout` would search every piece for its last line.
fn unbuffered_stdout() -> std::fs::File {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&std::io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&std::io::stdout()).try_clone_to_owned();
    handle.unwrap().into()
}

async fn connect(
    address: &str,
    certificate: &str,
    provider: Arc<CryptoProvider>,
    transport: Arc<TransportConfig>,
) {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(std::fs::read(certificate).unwrap().into())
        .unwrap();
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
    config.transport_config(transport);
    let endpoint = Endpoint::client(crate::relay::ANY_PORT.parse().unwrap()).unwrap();
    let connecting = endpoint.connect_with(config, address.parse().unwrap(), "localhost");
    let connection = connecting.unwrap().await.unwrap();

    let (pieces, mut queue) = mpsc::channel(QUEUE);
    std::thread::spawn(move || {
        let mut buffer = vec![0; PIECE];
        while let Ok(len @ 1..) = std::io::stdin().read(&mut buffer) {
            pieces.blocking_send(buffer[..len].to_vec()).unwrap();
        }
    });
    let mut stream = connection.open_uni().await.unwrap();
    while let Some(piece) = queue.recv().await {
        stream.write_chunk(piece.into()).await.unwrap();
    }
    stream.finish().unwrap();
    stream.stopped().await.unwrap();
}
