//! The few calls of the OCI distribution API that one artifact needs.
//!
//! oci-client's own client is not used: it reads manifests of any size, follows redirects to plain
//! HTTP, and panics on a system with no CA bundle.

use berth_model::excerpt;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use crate::challenge::{Authorization, Challenge};
use crate::digest::Digest;
use crate::error::Cause;
use crate::reference::Artifact;
use crate::{Options, credentials, http};

/// What the distribution specification expects every registry to accept.
const MAX_MANIFEST_SIZE: u64 = 4 << 20;
const DIGEST_HEADER: &str = "docker-content-digest";

#[derive(Clone, Copy)]
pub(crate) enum Access {
    Pull,
    Push,
}

pub(crate) struct Registry<'a> {
    artifact: &'a Artifact,
    access: Access,
    options: &'a Options,
    client: Client,
    /// The repository's URL, ending in a slash.
    base: Url,
    authorization: Authorization,
}

impl<'a> Registry<'a> {
    pub(crate) fn new(artifact: &'a Artifact, access: Access, options: &'a Options) -> Result<Self, Cause> {
        let scheme = if options.plain_http { "http" } else { "https" };
        let base = Url::parse(&format!("{scheme}://{}/v2/{}/", artifact.host, artifact.repository))
            .map_err(|_| Cause::Reference("the registry's host or port is not valid"))?;
        let client = http::client(&base, options)?;
        Ok(Self { artifact, access, options, client, base, authorization: Authorization::None })
    }

    /// What the tag stands for, if the registry tells without a download. Rate limits seldom count this call.
    pub(crate) async fn current_digest(&mut self) -> Result<Option<Digest>, Cause> {
        let response = self.send(Method::HEAD, self.manifest_url(), accept_manifests).await?;
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            return successful(response).await.map(|_| None);
        }
        Ok(stated_digest(&response).filter(|_| response.status().is_success()))
    }

    /// The manifest, checked against the reference's digest, or else the one that the registry states.
    pub(crate) async fn manifest(&mut self) -> Result<Vec<u8>, Cause> {
        let response = successful(self.send(Method::GET, self.manifest_url(), accept_manifests).await?).await?;
        let expected = self.artifact.digest.clone().or_else(|| stated_digest(&response));
        let manifest = http::body(response, "the manifest", MAX_MANIFEST_SIZE).await?;
        expected.map_or(Ok(()), |expected| expected.verify("the manifest", &manifest))?;
        Ok(manifest)
    }

    pub(crate) async fn layer(&mut self, digest: &Digest) -> Result<Vec<u8>, Cause> {
        let response = self.send(Method::GET, self.url(&format!("blobs/{digest}")), |request| request).await?;
        http::body(successful(response).await?, "the layer", self.options.max_size).await
    }

    pub(crate) async fn put_blob(&mut self, blob: &[u8]) -> Result<(), Cause> {
        let digest = Digest::of(blob);
        let known = self.send(Method::HEAD, self.url(&format!("blobs/{digest}")), |request| request).await?;
        if known.status().is_success() || known.status() == StatusCode::TOO_MANY_REQUESTS {
            return successful(known).await.map(drop);
        }
        let begun = self.send(Method::POST, self.url("blobs/uploads/"), |request| request.header(CONTENT_LENGTH, 0));
        let begun = successful(begun.await?).await?;
        let upload = http::header(&begun, "location").and_then(|location| begun.url().join(location).ok());
        let mut upload = upload.ok_or_else(|| Cause::Refused("the registry named no place to upload to".into()))?;
        if http::is_downgrade(&self.base, &upload) {
            return Err(Cause::Refused("the registry wants the upload over plain HTTP".into()));
        }
        upload.query_pairs_mut().append_pair("digest", &digest.to_string());
        self.put(upload, "application/octet-stream", blob).await
    }

    pub(crate) async fn put_manifest(&mut self, manifest: &[u8]) -> Result<(), Cause> {
        self.put(self.manifest_url(), OCI_IMAGE_MEDIA_TYPE, manifest).await
    }

    async fn put(&mut self, url: Url, media_type: &str, bytes: &[u8]) -> Result<(), Cause> {
        let filled = |request: RequestBuilder| request.header(CONTENT_TYPE, media_type).body(bytes.to_vec());
        successful(self.send(Method::PUT, url, filled).await?).await.map(drop)
    }

    fn manifest_url(&self) -> Url {
        let (tag, digest) = (self.artifact.tag.clone(), self.artifact.digest.as_ref().map(Digest::to_string));
        let name = match self.access {
            Access::Pull => digest.or(tag),
            Access::Push => tag.or(digest),
        };
        self.url(&format!("manifests/{}", name.unwrap_or_default()))
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        url
    }

    /// Logs in when the registry asks. Other hosts, such as its blob store, get no credentials and cannot ask for any.
    async fn send(
        &mut self,
        method: Method,
        url: Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Cause> {
        let request = |registry: &Self| {
            let request = fill(registry.client.request(method.clone(), url.clone()));
            if url.origin() == registry.base.origin() { registry.authorization.apply(request) } else { request }
        };
        let response = http::send(request(self)).await?;
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != self.base.origin() {
            return Ok(response);
        }

        let host = &self.artifact.host;
        let credential = credentials::find(host, &self.artifact.repository, self.options.timeout)?;
        let denied = Cause::Credentials(match credential {
            Some(_) => format!("unauthorized: the registry refused the credentials for {host}"),
            None => format!("unauthorized: the Docker configuration has no credentials for {host}"),
        });
        let challenge = Challenge::of(&response)?;
        let Some(authorization) = challenge.answer(&self.client, credential, &self.scope()).await? else {
            return Err(denied);
        };
        self.authorization = authorization;
        let response = http::send(request(self)).await?;
        if response.status() == StatusCode::UNAUTHORIZED { Err(denied) } else { Ok(response) }
    }

    fn scope(&self) -> String {
        let actions = match self.access {
            Access::Pull => "pull",
            Access::Push => "pull,push",
        };
        format!("repository:{}:{actions}", self.artifact.repository)
    }
}

/// Indexes and Docker's types are accepted so that an image is named as such, not reported missing.
fn accept_manifests(request: RequestBuilder) -> RequestBuilder {
    let types =
        [OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE];
    request.header(ACCEPT, types.join(", "))
}

fn stated_digest(response: &Response) -> Option<Digest> {
    http::header(response, DIGEST_HEADER).and_then(Digest::parse)
}

async fn successful(response: Response) -> Result<Response, Cause> {
    let (status, wait) = (response.status(), http::retry_after(&response));
    if status.is_success() {
        return Ok(response);
    }
    let body = http::body(response, "the error", 64 << 10).await.unwrap_or_default();
    if status == StatusCode::BAD_REQUEST && String::from_utf8_lossy(&body).contains("HTTPS") {
        return Err(Cause::Refused("the registry speaks HTTPS, but plain HTTP was asked for".into()));
    }
    let errors: Value = serde_json::from_slice(&body).unwrap_or_default();
    let message = errors.pointer("/errors/0/message").and_then(Value::as_str);
    let detail = message.map(|message| format!(": {}", excerpt(message, 200))).unwrap_or_default();
    Err(http::rejection("the registry", status, wait, &detail))
}
