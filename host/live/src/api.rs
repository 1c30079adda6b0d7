//! Requests to the API server, with a time limit and errors that name what was tried.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Kind, Typed};
use berth_model::{Event, excerpt};
use futures::AsyncBufRead;
use http::Request;
use kube::Client;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, WatchParams};
use kube::core::request;
use serde_json::Value;

use crate::error::with_causes;
use crate::session::Session;
use crate::{Connection, Error};

const PAGE_SIZE: u32 = 500;
const FIELD_MANAGER: &str = "berth-controller";

/// A part of a resource's objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub kind: Kind,
    /// Empty for all.
    pub namespace: String,
    /// A field selector, or empty.
    pub fields: String,
    /// A label selector, or empty.
    pub labels: String,
}

impl Scope {
    /// Every object of the kind that can matter, which for Events is those about claims.
    pub fn all(kind: &Kind) -> Self {
        let fields = if kind == Event::KIND { "involvedObject.kind=PersistentVolumeClaim" } else { "" };
        Self { kind: kind.clone(), namespace: String::new(), fields: fields.into(), labels: String::new() }
    }

    fn action(&self, verb: &str) -> String {
        match self.namespace.as_str() {
            "" if self.kind.namespaced => format!("{verb} {} in all namespaces", self.kind.resource),
            namespace => action(verb, &self.kind, namespace),
        }
    }
}

#[derive(Clone)]
pub struct Api {
    session: Arc<Session>,
    server: String,
    timeout: Duration,
    page_size: u32,
}

type Built = Result<Request<Vec<u8>>, request::Error>;

impl Api {
    /// Makes no request yet. With `retry`, a request that the server turns away as busy is sent again.
    pub async fn connect(connection: &Connection, retry: bool) -> Result<Self, Error> {
        let mut config = connection.config().await?;
        config.default_retry = retry;
        let agent = http::HeaderValue::from_static(concat!("berth/", env!("CARGO_PKG_VERSION")));
        config.headers.push((http::header::USER_AGENT, agent));
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let session = Arc::new(Session::new(config, connection.credential.clone()));
        session.client().await?;
        Ok(Self { session, server, timeout: connection.timeout, page_size: PAGE_SIZE })
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    /// The context's namespace, or the pod's own.
    pub fn default_namespace(&self) -> &str {
        &self.session.config.default_namespace
    }

    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub fn with_page_size(&self, page_size: u32) -> Self {
        Self { page_size, ..self.clone() }
    }

    pub async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Value, Error> {
        self.json(action("get", kind, namespace), endpoint(kind, namespace).get(name, &Default::default())).await
    }

    pub async fn create(&self, kind: &Kind, namespace: &str, object: &Value) -> Result<Value, Error> {
        let request = endpoint(kind, namespace).create(&post_params(), object.to_string().into());
        self.json(action("create", kind, namespace), request).await
    }

    /// The object as it would be stored.
    pub(crate) async fn dry_run(&self, kind: &Kind, namespace: &str, object: &Value) -> Result<Value, Error> {
        let request =
            endpoint(kind, namespace).create(&PostParams { dry_run: true, ..post_params() }, object.to_string().into());
        self.json(action("create", kind, namespace), request).await
    }

    /// Every object in the scope, or `None` if the cluster does not serve the kind.
    pub async fn list_all(&self, scope: &Scope) -> Result<Option<Vec<Value>>, Error> {
        let Some(mut listing) = self.list(scope).await? else { return Ok(None) };
        let mut objects = Vec::new();
        while listing.next_page(|json| objects.push(serde_json::from_str(json))).await? {}
        objects
            .into_iter()
            .collect::<Result<_, _>>()
            .map(Some)
            .map_err(|error| Error::decode(format!("a {}", scope.kind.name), error))
    }

    pub async fn update(&self, kind: &Kind, namespace: &str, name: &str, object: &Value) -> Result<Value, Error> {
        let request = endpoint(kind, namespace).replace(name, &post_params(), object.to_string().into());
        self.json(action("update", kind, namespace), request).await
    }

    pub async fn delete(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Value, Error> {
        self.json(action("delete", kind, namespace), endpoint(kind, namespace).delete(name, &DeleteParams::default()))
            .await
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, kind: &Kind, namespace: &str, name: &str, patch: &Value) -> Result<Value, Error> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let request = endpoint(kind, namespace).patch(name, &params, &Patch::Merge(patch));
        self.json(action("patch", kind, namespace), request).await
    }

    /// The changes after `version`, one JSON object on each line. The server ends it after `seconds`.
    pub async fn watch(&self, scope: &Scope, version: &str, seconds: u32) -> Result<impl AsyncBufRead + use<>, Error> {
        let params = WatchParams { field_selector: selector(scope), timeout: Some(seconds), ..Default::default() };
        let request = endpoint(&scope.kind, &scope.namespace).watch(&params, version);
        self.send(scope.action("watch"), request, |client, request| async move { client.request_stream(request).await })
            .await
    }

    /// One page of a consistent list.
    pub(crate) async fn page(&self, scope: &Scope, continue_token: Option<String>) -> Result<String, Error> {
        let (field_selector, limit) = (selector(scope), Some(self.page_size));
        let label_selector = Some(scope.labels.clone()).filter(|labels| !labels.is_empty());
        let params = ListParams { field_selector, label_selector, limit, continue_token, ..Default::default() };
        let request = endpoint(&scope.kind, &scope.namespace).list(&params);
        self.send(scope.action("list"), request, text).await
    }

    /// A discovery document. Absent if the server has no such group or version.
    pub(crate) async fn discover(&self, path: &str) -> Result<Option<Value>, Error> {
        let request = Request::get(path).body(Vec::new()).map_err(request::Error::BuildRequest);
        match self.json(format!("get {path}"), request).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    async fn json(&self, action: String, request: Built) -> Result<Value, Error> {
        let answer = self.send(action.clone(), request, text).await?;
        serde_json::from_str(&answer).map_err(|error| Error::decode(format!("the answer to {action}"), error))
    }

    async fn send<T, F: Future<Output = kube::Result<T>>>(
        &self,
        action: String,
        request: Built,
        send: impl FnOnce(Client, Request<Vec<u8>>) -> F,
    ) -> Result<T, Error> {
        let client = self.session.client().await?;
        let exchange = async { send(client, request.map_err(kube::Error::BuildRequest)?).await };
        let (server, timeout) = (self.server.clone(), self.timeout);
        let answer = tokio::time::timeout(timeout, exchange).await;
        if matches!(&answer, Ok(Err(kube::Error::Api(status))) if status.code == 401) {
            self.session.forget_credential().await;
        }
        match answer {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => Err(match (status.code, excerpt(status.message.trim(), 500)) {
                (403, message) => Error::Forbidden { action, message },
                (code, message) => Error::Refused { action, code, message },
            }),
            Ok(Err(error)) => Err(Error::Connect { server, cause: with_causes(&error) }),
            Err(_) => Err(Error::Timeout { server, timeout }),
        }
    }
}

async fn text(client: Client, request: Request<Vec<u8>>) -> kube::Result<String> {
    client.request_text(request).await
}

fn action(verb: &str, kind: &Kind, namespace: &str) -> String {
    match namespace {
        "" => format!("{verb} {}", kind.resource),
        _ => format!("{verb} {} in the namespace {namespace}", kind.resource),
    }
}

fn endpoint(kind: &Kind, namespace: &str) -> request::Request {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let within = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    request::Request::new(format!("/{root}/{}/{within}{}", kind.api_version(), kind.plural()))
}

fn selector(scope: &Scope) -> Option<String> {
    Some(scope.fields.clone()).filter(|fields| !fields.is_empty())
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() }
}
