//! The webhook's certificate: from a folder, or self-signed and shared by the replicas through one Secret.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_cluster::Kind;
use berth_core::Timestamp;
use berth_live::{Api, WEBHOOK_CONFIGURATION as CONFIGURATION};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};

use super::Webhook;
use crate::Error;
use crate::metrics::Metrics;

const SECRET: &Kind = &Kind {
    resource: Cow::Borrowed("secrets"),
    version: Cow::Borrowed("v1"),
    name: Cow::Borrowed("Secret"),
    namespaced: true,
};
const RENEW_AFTER: &str = "gate.berth.sched/renew-after";
const HOSTS: &str = "gate.berth.sched/hosts";

const DAY: Duration = Duration::from_secs(24 * 3600);
const VALID_DAYS: u32 = 365;
const RENEWAL_DAYS: u32 = 240;
const CHECK_EVERY: Duration = Duration::from_secs(5);
/// How long after a renewal some replica may still serve an earlier certificate.
const HAND_OVER: Duration = Duration::from_secs(60);
const RETRY_FIRST: Duration = Duration::from_millis(500);

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

#[derive(Debug, Default)]
struct Served(RwLock<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

pub(super) struct Certificates {
    api: Api,
    folder: Option<PathBuf>,
    namespace: String,
    name: String,
    served: Arc<Served>,
    metrics: Arc<Metrics>,
}

impl Certificates {
    /// A folder that is of no use now is an error. Later, the last good certificate stays.
    pub(super) fn new(api: &Api, webhook: &Webhook, metrics: Arc<Metrics>) -> Result<Self, Error> {
        let namespace = webhook.namespace.clone().unwrap_or_else(|| api.default_namespace().into());
        let (folder, name) = (webhook.cert_dir.clone(), webhook.name.clone());
        if let Some(folder) = &folder {
            read_folder(folder).map_err(|cause| Error::Certificate(cause.to_string()))?;
        }
        Ok(Self { api: api.clone(), folder, namespace, name, served: Arc::default(), metrics })
    }

    pub(super) fn server_config(&self) -> Result<Arc<ServerConfig>, Error> {
        let builder = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| Error::Certificate(error.to_string()))?;
        Ok(builder.with_no_client_auth().with_cert_resolver(self.served.clone()).into())
    }

    pub(super) async fn keep_current(self) {
        let mut reported = String::new();
        loop {
            let current = match &self.folder {
                Some(folder) => read_folder(folder).map(Some),
                None => self.sync_secret().await,
            };
            match current {
                Ok(Some(key)) => {
                    *self.served.0.write().unwrap_or_else(PoisonError::into_inner) = Some(key.into());
                    self.metrics.lacks_certificate.set(0);
                    reported.clear();
                }
                Err(cause) if cause.to_string() != reported => {
                    reported = cause.to_string();
                    tracing::warn!("{}", Error::Certificate(reported.clone()));
                }
                Ok(None) | Err(_) => {}
            }
            tokio::time::sleep(if self.metrics.lacks_certificate.get() == 0 { CHECK_EVERY } else { RETRY_FIRST }).await;
        }
    }

    /// Takes one step, and gives the certificate once none is left. So the API server trusts it before it is served.
    async fn sync_secret(&self) -> Result<Option<CertifiedKey>> {
        let configuration = optional(self.api.get(CONFIGURATION, "", &self.name).await)?;
        let secret = optional(self.api.get(SECRET, &self.namespace, &self.name).await)?;
        let hosts = self.hosts(&configuration);
        let notes = &secret["metadata"]["annotations"];
        let renew_after = notes[RENEW_AFTER].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        let is_current = renew_after > Some(Timestamp::now()) && notes[HOSTS] == hosts.join(",");
        let key = parse(&field(&secret, "tls.crt"), &field(&secret, "tls.key")).ok().filter(|_| is_current);

        // The Secret may have lost a certificate that is still served: it was emptied, or renewed twice in a row.
        let is_recent = renew_after > Some(berth_core::after(Timestamp::now(), DAY * RENEWAL_DAYS - HAND_OVER));
        let mut trusting = configuration.clone();
        for webhook in trusting.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            let bundle = &mut webhook["clientConfig"]["caBundle"];
            let earlier = if is_recent { decoded(bundle) } else { Vec::new() };
            *bundle = BASE64_STANDARD.encode(joined(&field(&secret, "ca.crt"), &earlier)).into();
        }
        let written = match key {
            None if secret.is_null() => self.api.create(SECRET, &self.namespace, &self.renewed(secret, hosts)?).await,
            None => self.api.update(SECRET, &self.namespace, &self.name, &self.renewed(secret, hosts)?).await,
            Some(_) if trusting != configuration => self.api.update(CONFIGURATION, "", &self.name, &trusting).await,
            Some(key) => return Ok(Some(key)),
        };
        match written {
            // A conflict means that another replica was quicker.
            Err(error) if error.code() != Some(409) => Err(error.into()),
            _ => Ok(None),
        }
    }

    /// The names by which the API server calls the webhook.
    fn hosts(&self, configuration: &Value) -> Vec<String> {
        let host = |webhook: &Value| {
            let Value::Object(client) = &webhook["clientConfig"] else { return None };
            let Some(service) = client.get("service") else {
                return Some(
                    client.get("url")?.as_str()?.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).into(),
                );
            };
            Some(format!("{}.{}.svc", service["name"].as_str()?, service["namespace"].as_str()?))
        };
        let named = configuration["webhooks"].as_array().into_iter().flatten().filter_map(host);
        named.chain([format!("{}.{}.svc", self.name, self.namespace)]).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The bundle keeps the certificate before, which the replicas serve until their next check.
    fn renewed(&self, mut secret: Value, hosts: Vec<String>) -> Result<Value> {
        let (key, now) = (rcgen::KeyPair::generate()?, SystemTime::now());
        let mut params = rcgen::CertificateParams::new(hosts.clone())?;
        (params.not_before, params.not_after) = ((now - DAY).into(), (now + DAY * VALID_DAYS).into());
        params.distinguished_name.push(rcgen::DnType::CommonName, &self.name);
        let certificate = params.self_signed(&key)?.pem();
        let bundle = [certificate.as_bytes(), &field(&secret, "tls.crt")].concat();
        let files =
            [("tls.crt", certificate.into_bytes()), ("tls.key", key.serialize_pem().into()), ("ca.crt", bundle)];

        secret["data"] = files.map(|(name, bytes)| (name, BASE64_STANDARD.encode(bytes))).into_iter().collect();
        let metadata = &mut secret["metadata"];
        metadata["name"] = self.name.as_str().into();
        metadata["annotations"][RENEW_AFTER] = json!(Timestamp::try_from(now + DAY * RENEWAL_DAYS)?);
        metadata["annotations"][HOSTS] = hosts.join(",").into();
        Ok(secret)
    }
}

fn optional(answer: Result<Value, berth_live::Error>) -> Result<Value, berth_live::Error> {
    answer.or_else(|error| if error.code() == Some(404) { Ok(Value::Null) } else { Err(error) })
}

fn field(secret: &Value, name: &str) -> Vec<u8> {
    decoded(&secret["data"][name])
}

fn decoded(value: &Value) -> Vec<u8> {
    value.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default()
}

/// A PEM bundle, followed by the certificates that only the other has.
fn joined(bundle: &[u8], other: &[u8]) -> String {
    let (bundle, other) = (String::from_utf8_lossy(bundle), String::from_utf8_lossy(other));
    let missing =
        other.split_inclusive("-----END CERTIFICATE-----\n").filter(|certificate| !bundle.contains(certificate));
    [&*bundle].into_iter().chain(missing).collect()
}

fn read_folder(folder: &Path) -> Result<CertifiedKey> {
    let read = |name| {
        std::fs::read(folder.join(name))
            .map_err(|error| format!("cannot read {}: {error}", folder.join(name).display()))
    };
    let key = parse(&read("tls.crt")?, &read("tls.key")?);
    Ok(key.map_err(|error| {
        format!("tls.crt and tls.key in {} are no PEM certificate and its key: {error}", folder.display())
    })?)
}

fn parse(certificates: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(certificates).collect::<Result<_, _>>()?;
    Ok(CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key)?, &provider())?)
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the only provider compiled in")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
