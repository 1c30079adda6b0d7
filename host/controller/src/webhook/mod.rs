//! The admission webhook. It has a thread of its own, so that a plain pod never waits for the reconciler.

mod certificate;
mod check;
mod review;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use berth_live::{Api, Connection};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use self::certificate::Certificates;
pub(crate) use self::review::{Reviewer, WebhookQuery};
use crate::{Error, endpoints, threads};

/// The API server takes objects of up to 3 MiB.
const MAX_REQUEST: usize = 4 << 20;
const MAX_CONNECTIONS: usize = 1024;
/// How many bodies are read at once.
const MAX_REQUESTS: usize = 64;
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the API server keeps an idle connection, or a request could meet one that is just being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Webhook {
    pub listen: Vec<SocketAddr>,
    /// Where the certificate is. Without a folder, the controller makes its own.
    pub cert_dir: Option<PathBuf>,
    /// The name of the MutatingWebhookConfiguration, the Service and the Secret.
    pub name: String,
    /// The namespace of the Service and the Secret. By default it is the pod's own, or the context's.
    pub namespace: Option<String>,
}

/// Returns only if it cannot serve.
pub(crate) async fn run(webhook: Webhook, connection: Connection, reviewer: Reviewer) -> Error {
    match threads::start("berth-webhook") {
        Ok(thread) => {
            thread.spawn(serve(webhook, connection, reviewer)).await.map_or(Error::TaskEnded, |Err(error)| error)
        }
        Err(error) => error,
    }
}

async fn serve(webhook: Webhook, connection: Connection, reviewer: Reviewer) -> Result<Infallible, Error> {
    let api = Api::connect(&connection, false).await?.with_timeout(READ_TIMEOUT);
    let listener = endpoints::bind(&webhook.listen, "/mutate").await?;
    let certificates = Certificates::new(&api, &webhook, reviewer.metrics.clone())?;
    let acceptor = TlsAcceptor::from(certificates.server_config()?);
    tokio::spawn(certificates.keep_current());
    let namespace = webhook.namespace.unwrap_or_else(|| api.default_namespace().into());
    tokio::spawn(check::keep_checking(api.clone(), namespace, webhook.name, reviewer.metrics.clone()));

    let server = Arc::new(Server { acceptor, api, reviewer, requests: Semaphore::new(MAX_REQUESTS) });
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let permit = connections.clone().acquire_owned().await;
        let (stream, server) = (endpoints::accept(&listener).await, server.clone());
        tokio::spawn(async move { (server.converse(stream).await, permit) });
    }
}

struct Server {
    acceptor: TlsAcceptor,
    api: Api,
    reviewer: Reviewer,
    requests: Semaphore,
}

impl Server {
    async fn converse(&self, stream: TcpStream) {
        stream.set_nodelay(true).ok();
        let Ok(Ok(stream)) = timeout(READ_TIMEOUT, self.acceptor.accept(stream)).await else { return };
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.respond(request).await) });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(64 << 10);
        http.serve_connection(TokioIo::new(stream), service).await.ok();
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<String> {
        let (status, media_type, body) = match self.answer(request).await {
            Ok(review) => (StatusCode::OK, "application/json", review),
            Err((status, why)) => {
                self.reviewer.metrics.count_admission("invalid");
                (status, "text/plain; charset=utf-8", format!("{why}\n"))
            }
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        response
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<String, (StatusCode, &'static str)> {
        if request.uri().path() != "/mutate" || request.method() != Method::POST {
            return Err((StatusCode::NOT_FOUND, "POST an AdmissionReview to /mutate"));
        }
        let read = async {
            let _permit = self.requests.acquire().await;
            Limited::new(request.into_body(), MAX_REQUEST).collect().await
        };
        let body =
            timeout(READ_TIMEOUT, read).await.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the request is too slow"))?;
        let body = body.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "the request is over 4 MiB, or was cut short"))?;
        self.reviewer
            .review(&self.api, &body.to_bytes())
            .await
            .ok_or((StatusCode::BAD_REQUEST, "that is no AdmissionReview"))
    }
}
