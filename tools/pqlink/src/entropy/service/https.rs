//! HTTP/1.1 over TLS 1.3.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Body, Bytes, Incoming};
use hyper_util::rt::TokioIo;
use rustls::crypto::aws_lc_rs::{self, kx_group};
use rustls::server::NoServerSessionStorage;
use rustls::sign::SingleCertAndKey;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::handler::{Handler, ticks};
use super::limits::{Client, Member, victim};
use super::resource::{Answer, Format, RETRY_SECONDS, Resource, Status};
use crate::identity::Identity;

/// A request's line and headers.
const MAX_REQUEST: usize = 8192;

pub(super) fn acceptor(identity: &Identity, allow_classical: bool) -> Result<TlsAcceptor> {
    let mut provider = aws_lc_rs::default_provider();
    provider.kx_groups = vec![
        kx_group::X25519MLKEM768,
        kx_group::SECP256R1MLKEM768,
        kx_group::SECP384R1MLKEM1024,
        kx_group::MLKEM768,
        kx_group::MLKEM1024,
    ];
    if allow_classical {
        let classical = [kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
        provider.kx_groups.extend(classical);
    }
    let mut config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.certified.clone())));
    config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
    // No secret outlives its connection.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

/// Only a finished handshake or a whole request is progress, so one deadline catches a client that
/// is slow to write and one that is slow to read.
#[derive(Clone, Copy)]
struct Progress {
    established: bool,
    at: Instant,
}

struct Connection {
    client: Client,
    progress: Arc<Mutex<Progress>>,
    task: AbortHandle,
}

impl Connection {
    fn progress(&self) -> Progress {
        *self.progress.lock().expect("no holder panics")
    }
}

pub(super) async fn serve(
    listener: TcpListener,
    acceptor: TlsAcceptor,
    handler: Arc<Handler>,
) -> Result<Infallible> {
    let (mut tasks, mut open) = (JoinSet::new(), HashMap::<_, Connection>::new());
    let (limits, mut sweep) = (handler.limits, ticks(Duration::from_millis(500)));
    loop {
        let accepted = tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                continue;
            }
            _ = sweep.tick() => {
                let slow = open.values().filter(|it| it.progress().at.elapsed() > limits.timeout());
                slow.for_each(|connection| connection.task.abort());
                continue;
            }
            accepted = listener.accept() => accepted,
        };
        let (stream, from) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                // Out of descriptors, most likely, until some connection ends.
                handler.warn(
                    "accept",
                    format_args!("cannot accept a connection: {error}"),
                );
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        for (established, most) in [
            (false, limits.max_handshakes),
            (true, limits.max_connections),
        ] {
            // Handshakes that finish add to the connections, which may so be over by several.
            while let Some(id) = victim(members(&open, established), most) {
                open.remove(&id).inspect(|it| it.task.abort());
            }
        }
        let progress = Arc::new(Mutex::new(Progress {
            established: false,
            at: Instant::now(),
        }));
        let (acceptor, handler) = (acceptor.clone(), Arc::clone(&handler));
        let task = tasks.spawn(converse(stream, from, acceptor, handler, progress.clone()));
        let connection = Connection {
            client: from.ip().into(),
            progress,
            task,
        };
        open.insert(connection.task.id(), connection);
        // Lets an evicted task close its socket before the next is accepted.
        tokio::task::yield_now().await;
    }
}

fn members<K: Copy>(
    open: &HashMap<K, Connection>,
    established: bool,
) -> impl Iterator<Item = Member<K>> {
    open.iter().filter_map(move |(&key, connection)| {
        let progress = connection.progress();
        (progress.established == established).then_some(Member {
            key,
            client: connection.client,
            unproven: false,
            since: progress.at,
        })
    })
}

async fn converse(
    stream: TcpStream,
    from: SocketAddr,
    acceptor: TlsAcceptor,
    handler: Arc<Handler>,
    progress: Arc<Mutex<Progress>>,
) {
    let advance = || {
        *progress.lock().expect("no holder panics") = Progress {
            established: true,
            at: Instant::now(),
        };
    };
    _ = stream.set_nodelay(true);
    let stream = match acceptor.accept(stream).await {
        Ok(stream) => stream,
        Err(error) => {
            let (kind, hint) = match error.get_ref().and_then(|it| it.downcast_ref()) {
                Some(rustls::Error::PeerIncompatible(_)) => (
                    "incompatible",
                    "; a client needs TLS 1.3, the certificate's algorithm, and ML-KEM unless \
                     --allow-classical is given",
                ),
                _ => ("handshake", ""),
            };
            handler.warn(kind, format_args!("no TLS with {from}: {error}{hint}"));
            return;
        }
    };
    advance();
    let service = hyper::service::service_fn(|request| {
        advance();
        respond(&handler, from, request)
    });
    // Hyper answers what it cannot parse, and the rest is the client's leaving.
    _ = hyper::server::conn::http1::Builder::new()
        .max_buf_size(MAX_REQUEST)
        .header_read_timeout(None)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn respond(
    handler: &Handler,
    from: SocketAddr,
    request: Request<Incoming>,
) -> http::Result<Response<Full<Bytes>>> {
    let answer = match Resource::from_path(request.uri().path()) {
        _ if request.method() != Method::GET => Answer::only_get(),
        _ if !request.body().is_end_stream() => Answer::text(Status::TooLarge, "a GET has no body"),
        Some(resource) => handler.answer(from.ip().into(), resource).await,
        None => Answer::not_found(),
    };
    let status = match answer.status {
        Status::Ok => StatusCode::OK,
        Status::BadRequest => StatusCode::BAD_REQUEST,
        Status::NotFound => StatusCode::NOT_FOUND,
        Status::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Status::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Status::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Status::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    };
    let format = match answer.format {
        Format::Text => "text/plain",
        Format::Links => "application/link-format",
        Format::Bytes => "application/octet-stream",
        Format::Json => "application/json",
    };
    let mut response = Response::builder()
        .status(status)
        .header(CONTENT_TYPE, format)
        .header(CACHE_CONTROL, "no-store");
    if answer.asks_to_retry() {
        response = response.header(RETRY_AFTER, u16::from(RETRY_SECONDS));
    } else if answer.status == Status::MethodNotAllowed {
        response = response.header(ALLOW, "GET");
    }
    response.body(Full::new(Bytes::from_owner(answer.body)))
}
