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
        let Some(parameters) = offers.find_map(bearer_parameters) else { return Ok(Self::Basic) };
        let parameter = |wanted| parameters.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
        let realm = parameter("realm").and_then(|realm| response.url().join(realm).ok());
        let realm = realm.ok_or_else(|| Cause::Refused("the registry wants a token, but names no service".into()))?;
        if http::is_downgrade(response.url(), &realm) {
            return Err(Cause::Refused("the registry's token service uses plain HTTP".into()));
        }
        Ok(Self::Bearer { realm, service: parameter("service").cloned() })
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
        status => {
            return Err(http::rejection("the registry's token service", status, http::retry_after(&response), ""));
        }
    }
    let answer: Value = serde_json::from_slice(&http::body(response, "the token", 1 << 20).await?).unwrap_or_default();
    let token = ["token", "access_token"].iter().find_map(|key| answer[key].as_str().filter(|token| !token.is_empty()));
    let token = token.ok_or_else(|| Cause::Refused("the registry's token service gave no token".into()))?;
    Ok(Some(token.to_owned()))
}

/// One header can hold several challenges, as in `Basic realm="a", Bearer realm="b,c",service=d`. Names are in lower case.
fn bearer_parameters(header: &str) -> Option<Vec<(String, String)>> {
    let challenges = http_auth::parse_challenges(header).ok()?;
    let bearer = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    Some(bearer.params.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.to_unescaped())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bearer_challenge_is_found_among_others() {
        for (header, expected) in [
            (
                r#"Bearer scope="a:pull,push", Realm="/t?a=b",service=r"#,
                Some("scope=a:pull,push realm=/t?a=b service=r"),
            ),
            (r#"Basic realm="one, Bearer realm=two", Bearer realm="/t""#, Some("realm=/t")),
            (r#"Bearer service = "a\"b", Basic realm="other""#, Some(r#"service=a"b"#)),
            (r#"Basic realm=a, bearer realm="/t""#, Some("realm=/t")),
            (r#"Basic realm="Bearer""#, None),
            (r#"Bearer realm="unclosed"#, None),
        ] {
            let pairs = |found: Vec<(String, String)>| {
                found.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>()
            };
            assert_eq!(bearer_parameters(header).map(|found| pairs(found).join(" ")).as_deref(), expected, "{header}");
        }
    }
}
