//! Serves /healthz, /readyz and /metrics.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use crate::Error;
use crate::metrics::Metrics;

/// A client that never finishes its request must not hold a socket for ever.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn bind(addresses: &[SocketAddr], paths: &str) -> Result<TcpListener, Error> {
    let failed = |cause: io::Error| Error::Listen {
        address: addresses.last().map(ToString::to_string).unwrap_or_default(),
        cause,
    };
    let listener = TcpListener::bind(addresses).await.map_err(failed)?;
    tracing::info!("serving {paths} on {}", listener.local_addr().map_err(failed)?);
    Ok(listener)
}

pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        sleep(Duration::from_secs(1)).await;
    }
}

pub(crate) async fn serve(listener: TcpListener, metrics: Arc<Metrics>) {
    loop {
        let (stream, metrics) = (accept(&listener).await, metrics.clone());
        let service = service_fn(move |request| std::future::ready(Ok::<_, Infallible>(answer(&request, &metrics))));
        let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(timeout(CONNECTION_TIMEOUT, connection));
    }
}

fn answer(request: &Request<Incoming>, metrics: &Metrics) -> Response<String> {
    let (status, media_type, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n".into())
        }
        "/readyz" if metrics.lacks_certificate.get() == 1 => {
            (StatusCode::SERVICE_UNAVAILABLE, TEXT, "the webhook has no certificate yet; the log says why\n".into())
        }
        "/readyz" if metrics.ready.get() == 0 => {
            (StatusCode::SERVICE_UNAVAILABLE, TEXT, "the cluster cannot be read yet; the log says why\n".into())
        }
        "/healthz" | "/readyz" if metrics.pulse.has_stalled() => {
            (StatusCode::SERVICE_UNAVAILABLE, TEXT, "the main loop has stalled\n".into())
        }
        "/healthz" | "/readyz" => (StatusCode::OK, TEXT, "ok\n".into()),
        "/metrics" => (StatusCode::OK, OPEN_METRICS, metrics.encode()),
        _ => (StatusCode::NOT_FOUND, TEXT, "try /healthz, /readyz or /metrics\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
