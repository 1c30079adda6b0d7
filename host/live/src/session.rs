//! A client whose credential is kept current.

use std::sync::Arc;

use kube::{Client, Config};
use tokio::sync::Mutex;

use crate::Error;
use crate::error::with_causes;
use crate::exec::{self, Credential};

/// What an exec plugin last gave. Every client of one [`Connection`](crate::Connection) shares it.
#[derive(Clone, Default)]
pub struct SharedCredential(Arc<Mutex<Option<Credential>>>);

impl std::fmt::Debug for SharedCredential {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("SharedCredential")
    }
}

pub(crate) struct Session {
    pub(crate) config: Config,
    shared: SharedCredential,
    /// The client, and the credential that it was made with.
    current: Mutex<Option<(Client, Option<Credential>)>>,
}

impl Session {
    pub(crate) fn new(config: Config, shared: SharedCredential) -> Self {
        Self { config, shared, current: Mutex::default() }
    }

    pub(crate) async fn client(&self) -> Result<Client, Error> {
        let (credential, mut current) = (self.credential().await?, self.current.lock().await);
        if let Some((client, _)) = current.as_ref().filter(|(_, used)| *used == credential) {
            return Ok(client.clone());
        }
        let mut config = self.config.clone();
        credential.iter().for_each(|credential| credential.apply(&mut config.auth_info));
        let client = Client::try_from(config).map_err(|error| Error::Config(describe(&error)))?;
        Ok(current.insert((client, credential)).0.clone())
    }

    /// For when the server has refused the credential.
    pub(crate) async fn forget_credential(&self) {
        *self.shared.0.lock().await = None;
    }

    async fn credential(&self) -> Result<Option<Credential>, Error> {
        let Some(plugin) = self.config.auth_info.exec.clone() else { return Ok(None) };
        let mut known = self.shared.0.lock().await;
        if known.as_ref().is_none_or(Credential::has_ended) {
            let answer = tokio::task::spawn_blocking(move || exec::run(&plugin)).await;
            *known = Some(answer.map_err(|error| Error::Runtime(error.into()))??);
        }
        Ok(known.clone())
    }
}

fn describe(error: &kube::Error) -> String {
    match (error, with_causes(error)) {
        // kube's words have the whole URL, with any password in it.
        (
            kube::Error::ProxyProtocolUnsupported { proxy_url } | kube::Error::ProxyProtocolDisabled { proxy_url, .. },
            _,
        ) => {
            format!("Berth cannot use a proxy with the scheme {}", proxy_url.scheme_str().unwrap_or_default())
        }
        (_, text) if text.contains("UnsupportedCertVersion") => {
            "its client certificate has X.509 version 1, and Berth needs version 3. Have it signed again with an \
             extension, as by `openssl x509 -req ... -extfile <(echo extendedKeyUsage=clientAuth)`, or through a \
             CertificateSigningRequest"
                .into()
        }
        (_, text) => text,
    }
}
