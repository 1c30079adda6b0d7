//! Downloads a component from a web server.

use reqwest::header::IF_NONE_MATCH;
use reqwest::{StatusCode, Url};

use crate::cache::Cache;
use crate::digest::Digest;
use crate::error::Cause;
use crate::{Options, http};

/// Bytes that are not the `expected` ones, or may be incomplete, are not tied to their ETag: a bad
/// download would then be served until the file changed.
pub(crate) async fn download(
    url: &Url,
    expected: Option<&Digest>,
    cache: &Cache<'_>,
    options: &Options,
) -> Result<Vec<u8>, Cause> {
    if url.scheme() == "http" && !options.plain_http {
        return Err(Cause::Reference("plain HTTP was not asked for; use https://"));
    }
    let mut request = http::client(url, options)?.get(url.clone());
    let last_seen = cache.last_seen(url);
    if let Some((etag, _)) = &last_seen {
        request = request.header(IF_NONE_MATCH, etag);
    }
    let response = http::send(request).await?;
    match (response.status(), last_seen) {
        (StatusCode::NOT_MODIFIED, Some((_, component))) => Ok(component),
        (StatusCode::OK, _) => {
            let framed = response.content_length().is_some() || http::header(&response, "transfer-encoding").is_some();
            let etag = http::header(&response, "etag").filter(|_| framed).map(str::to_owned);
            let component = http::body(response, "the component", options.max_size).await?;
            expected.map_or(Ok(()), |expected| expected.verify("the component", &component))?;
            cache.put(&component);
            if let Some(etag) = etag {
                cache.remember(url, &etag, &component);
            }
            Ok(component)
        }
        (status, _) => Err(http::rejection("the server", status, http::retry_after(&response), "")),
    }
}
