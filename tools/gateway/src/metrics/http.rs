//! `/metrics` and `/health`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use prometheus::TEXT_FORMAT;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::Metrics;

const MAX_CLIENTS: usize = 32;
const MAX_REQUEST: usize = 8192;
const PATIENCE: Duration = Duration::from_secs(10);

/// Asks the gateway's loop for the page.
type Scrapes = mpsc::Sender<oneshot::Sender<String>>;

pub(crate) async fn serve(listener: TcpListener, scrapes: Scrapes, metrics: Arc<Metrics>) {
    let mut clients = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest client makes room, so that idle connections cannot hold up a scrape.
        clients.retain(|client| !client.is_finished());
        if clients.len() == MAX_CLIENTS {
            clients.pop_front().inspect(|oldest| oldest.abort());
        }
        let client = converse(stream, scrapes.clone(), metrics.clone());
        clients.push_back(tokio::spawn(tokio::time::timeout(PATIENCE, client)));
    }
}

async fn converse(stream: TcpStream, scrapes: Scrapes, metrics: Arc<Metrics>) {
    let service = hyper::service::service_fn(|request| respond(request, &scrapes, &metrics));
    // Hyper answers what it cannot parse, and any other error is the client's leaving.
    _ = hyper::server::conn::http1::Builder::new()
        .max_buf_size(MAX_REQUEST)
        .header_read_timeout(None)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn respond(
    request: Request<Incoming>,
    scrapes: &Scrapes,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<Response<String>> {
    const USAGE: &str = "GET /metrics or /health\n";
    let (status, format, body) = match (request.method(), request.uri().path()) {
        (&Method::GET, "/metrics") => {
            let metrics = metrics.clone();
            tokio::task::spawn_blocking(move || metrics.kernel_drops.update()).await?;
            let (scrape, page) = oneshot::channel();
            scrapes.send(scrape).await?;
            (StatusCode::OK, TEXT_FORMAT, page.await?)
        }
        (&Method::GET | &Method::HEAD, "/health") => {
            let [service, store] =
                [&metrics.service_connected, &metrics.store_working].map(|it| it.get() == 1);
            let status = match service && store {
                true => StatusCode::OK,
                false => StatusCode::SERVICE_UNAVAILABLE,
            };
            let body = serde_json::json!({ "service": service, "store": store });
            (status, "application/json", format!("{body}\n"))
        }
        (&Method::GET, _) => (StatusCode::NOT_FOUND, TEXT_FORMAT, USAGE.into()),
        _ => (StatusCode::NOT_IMPLEMENTED, TEXT_FORMAT, USAGE.into()),
    };
    let response = Response::builder().status(status);
    Ok(response.header(CONTENT_TYPE, format).body(body)?)
}
