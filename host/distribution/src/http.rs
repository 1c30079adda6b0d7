//! HTTP with limits on time and size, and errors that leave URLs out.

use std::error::Error;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, iter, panic, thread};

use reqwest::header::AUTHORIZATION;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Method, Request, RequestBuilder, Response, StatusCode, Url};
use tokio::runtime;

use crate::Options;
use crate::error::Cause;

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// A server that asks for a longer wait is not asked again.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;

/// Runs a transfer to its end, starting again if the server is unavailable.
pub(crate) fn run<T: Send>(transfer: impl AsyncFn() -> Result<T, Cause> + Sync) -> Result<T, Cause> {
    let cannot_start = |error: io::Error| Cause::Client(error.to_string());
    let block = || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
        let outcome = runtime.block_on(with_retries(&transfer));
        // Dropping it would wait for a name lookup that has hung.
        runtime.shutdown_background();
        outcome
    };
    // Staying on the caller's thread matters under Go, which survives a SIGPIPE only on threads of its own.
    if runtime::Handle::try_current().is_err() {
        return block();
    }
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, block).map_err(cannot_start)?;
        worker.join().unwrap_or_else(|panicked| panic::resume_unwind(panicked))
    })
}

async fn with_retries<T>(transfer: &impl AsyncFn() -> Result<T, Cause>) -> Result<T, Cause> {
    for pause in RETRY_PAUSES {
        let (why, pause) = match transfer().await {
            Err(Cause::Unavailable(why)) => (why, pause),
            Err(Cause::Throttled { why, wait }) if wait <= MAX_PAUSE => (why, pause.max(wait)),
            outcome => return outcome,
        };
        tracing::debug!("trying again in {pause:?}: {why}");
        tokio::time::sleep(pause).await;
    }
    transfer().await
}

pub(crate) fn client(server: &Url, options: &Options) -> Result<Client, Cause> {
    // Fails if there is a provider already, which serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the only provider compiled in")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let authorities = options.ca_file.as_deref().map(read_authorities).transpose()?.unwrap_or_default();
    let builder = || {
        let builder = Client::builder()
            .user_agent(concat!("berth/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(options.timeout)
            .read_timeout(options.timeout)
            .timeout(options.timeout.saturating_mul(8))
            .redirect(Policy::none());
        if server.host_str().is_some_and(berth_model::is_loopback) { builder.no_proxy() } else { builder }
    };
    let built = match builder().tls_certs_merge(authorities.clone()).build() {
        // A system with no CA bundle cannot make the usual verifier, which plain HTTP does not need.
        Err(_) if server.scheme() == "http" => builder().tls_certs_only(authorities).build(),
        built => built,
    };
    built.map_err(|error| Cause::Client(root_cause(&error).to_string()))
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate>, Cause> {
    let unusable = |why: String| Cause::CaFile { path: path.to_owned(), why };
    let pem = fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable("it holds no PEM certificate".into()))
}

pub(crate) fn is_downgrade(from: &Url, to: &Url) -> bool {
    from.scheme() == "https" && to.scheme() != "https"
}

/// Follows redirects itself: reqwest brings credentials back if a second host redirects to itself.
pub(crate) async fn send(request: RequestBuilder) -> Result<Response, Cause> {
    let (client, request) = request.build_split();
    let mut request = request.map_err(failure)?;
    for _ in 0..=MAX_REDIRECTS {
        let again = request.try_clone();
        let response = client.execute(request).await.map_err(failure)?;
        let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
        let target = header(&response, "location").and_then(|location| response.url().join(location).ok());
        let Some((again, target)) = again.zip(target).filter(|_| is_redirect) else { return Ok(response) };
        request = redirected(again, response.status(), target)?;
    }
    Err(Cause::Refused("the server redirects too many times".into()))
}

fn redirected(mut request: Request, status: StatusCode, target: Url) -> Result<Request, Cause> {
    if is_downgrade(request.url(), &target) {
        return Err(Cause::Refused("the server redirects from HTTPS to plain HTTP".into()));
    }
    if target.origin() != request.url().origin() {
        // The one POST with a body is the one that holds an identity token.
        if request.method() == Method::POST && request.body().is_some() {
            return Err(Cause::Refused("the registry's token service redirects to another host".into()));
        }
        request.headers_mut().remove(AUTHORIZATION);
    }
    if status == StatusCode::SEE_OTHER && request.method() != Method::HEAD {
        (*request.method_mut(), *request.body_mut()) = (Method::GET, None);
    }
    *request.url_mut() = target;
    Ok(request)
}

/// Stops reading at the limit, whatever length the server announced.
pub(crate) async fn body(mut response: Response, what: &'static str, limit: u64) -> Result<Vec<u8>, Cause> {
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(Cause::TooLarge { what, limit });
    }
    let broke_off = |error| Cause::Unavailable(format!("{what} was cut short: {}", failure(error)));
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broke_off)? {
        if (bytes.len() + chunk.len()) as u64 > limit {
            return Err(Cause::TooLarge { what, limit });
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub(crate) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The cause for an answer that is no success. `detail` follows the status.
pub(crate) fn rejection(server: &str, status: StatusCode, wait: Option<Duration>, detail: &str) -> Cause {
    let why = format!("{server} answered {status}{detail}");
    match wait {
        _ if !is_outage(status) => Cause::Refused(why),
        Some(wait) => Cause::Throttled { why, wait },
        None => Cause::Unavailable(why),
    }
}

/// The header holds seconds, or a date.
pub(crate) fn retry_after(response: &Response) -> Option<Duration> {
    let text = header(response, "retry-after")?;
    let until_date =
        || jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

fn is_outage(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

fn failure(error: reqwest::Error) -> Cause {
    let error = error.without_url();
    let root = root_cause(&error);
    match root.downcast_ref() {
        Some(rustls::Error::InvalidMessage(_)) => {
            Cause::Refused("the server does not speak TLS, and plain HTTP was not asked for".into())
        }
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
            Cause::Refused("the server's certificate is from an unknown authority; name its CA file".into())
        }
        // rustls passes this fault on as an opaque error.
        Some(_) if root.to_string().contains("CaUsedAsEndEntity") => Cause::Refused(
            "the server presents a CA certificate as its own; reissue it with basicConstraints=CA:FALSE".into(),
        ),
        Some(_) => Cause::Refused(format!("TLS failed: {root}")),
        None if error.is_timeout() => Cause::Unavailable("the server timed out".into()),
        None if error.is_builder() => Cause::Refused(root.to_string()),
        None => Cause::Unavailable(root.to_string()),
    }
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // An I/O error's `source` skips the error that it wraps.
    let inner = |error: &&'a (dyn Error + 'static)| match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped as &(dyn Error + 'static)),
        None => (*error).source(),
    };
    iter::successors(Some(error), inner).last().unwrap_or(error)
}
