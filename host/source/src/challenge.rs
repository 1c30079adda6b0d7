//! Answers a registry's demand to log in: with a password, or with a token from the service that it names.

use docker_credential::DockerCredential;
use reqwest::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use crate::error::Cause;
use crate::http;

/// Has no `Debug`, so that it cannot be logged.
pub(crate) enum Authorization {
    None,
    Basic { user: String, password: String },
    Bearer(String),
}

impl Authorization {
    pub(crate) fn apply(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::None => request,
            Self::Basic { user, password } => request.basic_auth(user, Some(password)),
            Self::Bearer(token) => request.bearer_auth(token),
        }
    }
}

pub(crate) enum Challenge {
    Basic,
    Bearer { realm: Url, service: Option<String> },
}

impl Challenge {
    pub(crate) fn of(response: &Response) -> Result<Self, Cause> {
        let mut offers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|offer| offer.to_str().ok());
        let bearer = offers.find_map(|offer| offer.split_once(' ').filter(|(s, _)| s.eq_ignore_ascii_case("bearer")));
        let Some((_, parameters)) = bearer else { return Ok(Self::Basic) };
        let realm = parameter(parameters, "realm").and_then(|realm| response.url().join(realm).ok());
        let realm = realm.ok_or_else(|| Cause::Refused("the registry wants a token, but names no service".into()))?;
        if http::is_downgrade(response.url(), &realm) {
            return Err(Cause::Refused("the registry's token service uses plain HTTP".into()));
        }
        Ok(Self::Bearer { realm, service: parameter(parameters, "service").map(str::to_owned) })
    }

    /// `None` if the credential, or the lack of one, will not do.
    pub(crate) async fn answer(
        self,
        client: &Client,
        credential: Option<DockerCredential>,
        scope: &str,
    ) -> Result<Option<Authorization>, Cause> {
        let (realm, service) = match (self, &credential) {
            (Self::Bearer { realm, service }, _) => (realm, service),
            (Self::Basic, Some(DockerCredential::UsernamePassword(user, password))) => {
                return Ok(Some(Authorization::Basic { user: user.clone(), password: password.clone() }));
            }
            (Self::Basic, _) => return Ok(None),
        };
        let mut asking = realm.clone();
        asking.query_pairs_mut().append_pair("scope", scope).extend_pairs(service.map(|name| ("service", name)));
        let request = match credential {
            None => client.get(asking),
            Some(DockerCredential::UsernamePassword(user, password)) => {
                client.get(asking).basic_auth(user, Some(password))
            }
            Some(DockerCredential::IdentityToken(token)) => {
                let grant = [("grant_type", "refresh_token"), ("client_id", "berth"), ("refresh_token", &token)];
                let form = asking.query_pairs_mut().extend_pairs(grant).finish().query().unwrap_or_default().to_owned();
                client.post(realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
            }
        };
        Ok(token_from(http::send(request).await?).await?.map(Authorization::Bearer))
    }
}

/// Never quotes the answer, which may hold a secret.
async fn token_from(response: Response) -> Result<Option<String>, Cause> {
    match response.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Ok(None),
        status => return Err(http::rejection("the registry's token service", status, "")),
    }
    let answer: Value = serde_json::from_slice(&http::body(response, "the token", 1 << 20).await?).unwrap_or_default();
    let token = ["token", "access_token"].iter().find_map(|key| answer[key].as_str().filter(|token| !token.is_empty()));
    let token = token.ok_or_else(|| Cause::Refused("the registry's token service gave no token".into()))?;
    Ok(Some(token.to_owned()))
}

/// One value of `a="x,y", b=z`.
fn parameter<'a>(mut parameters: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = parameters.split_once('=')?;
        let (value, rest) = match rest.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if name.trim_matches([',', ' ']).eq_ignore_ascii_case(wanted) {
            return Some(value.trim());
        }
        parameters = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_may_be_quoted_and_hold_commas() {
        let parameters = r#"scope="repository:a:pull,push", Realm="https://example.com/t?a=b",service=registry"#;
        assert_eq!(parameter(parameters, "realm"), Some("https://example.com/t?a=b"));
        assert_eq!(parameter(parameters, "service"), Some("registry"));
        assert_eq!(parameter(parameters, "error"), None);
        assert_eq!(parameter(r#"realm="unclosed"#, "realm"), None);
    }
}
