//! Lists a resource page by page, in a version that the cluster serves.

use berth_cluster::Kind;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Api, Error, Scope};

/// A list that is being read. All its pages show the same moment.
pub struct Listing<'a> {
    api: &'a Api,
    scope: Scope,
    fetched: Option<String>,
    continue_token: String,
    version: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Api {
    /// Starts a list. `None` if the cluster does not serve the resource, as when its CRD is not installed.
    pub async fn list(&self, scope: &Scope) -> Result<Option<Listing<'_>>, Error> {
        let mut scope = scope.clone();
        let page = match self.page(&scope, None).await {
            // Authorization comes first, so a resource that does not exist can be forbidden too.
            Err(error) if matches!(error.code(), Some(403 | 404)) && !scope.kind.group().is_empty() => {
                match self.served_version(&scope.kind).await {
                    Ok(None) => return Ok(None),
                    Ok(Some(version)) if version != scope.kind.version => scope.kind.version = version.into(),
                    Ok(Some(_)) | Err(_) => return Err(error),
                }
                self.page(&scope, None).await?
            }
            page => page?,
        };
        let (continue_token, version) = Default::default();
        Ok(Some(Listing { api: self, scope, fetched: Some(page), continue_token, version }))
    }

    /// The kind's own version if it is served, else the most preferred one that is.
    async fn served_version(&self, kind: &Kind) -> Result<Option<String>, Error> {
        let Some(group) = self.discover(&format!("/apis/{}", kind.group())).await? else { return Ok(None) };
        let offered = [&group["preferredVersion"]].into_iter().chain(items(&group["versions"]));
        for version in [&*kind.version].into_iter().chain(offered.filter_map(|entry| entry["version"].as_str())) {
            let list = self.discover(&format!("/apis/{}/{version}", kind.group())).await?.unwrap_or_default();
            if items(&list["resources"]).iter().any(|resource| resource["name"] == kind.plural()) {
                return Ok(Some(version.into()));
            }
        }
        Ok(None)
    }
}

impl Listing<'_> {
    /// Hands the JSON of each object on the next page to `take`. False once there are no more pages.
    pub async fn next_page(&mut self, mut take: impl FnMut(&str)) -> Result<bool, Error> {
        let text = match self.fetched.take() {
            Some(text) => text,
            None if self.continue_token.is_empty() => return Ok(false),
            None => self.api.page(&self.scope, Some(self.continue_token.clone())).await?,
        };
        let invalid = |error| Error::decode(format!("the list of {}", self.scope.kind.resource), error);
        let Page { metadata, items } = serde_json::from_str(&text).map_err(invalid)?;
        items.into_iter().flatten().for_each(|item| take(item.get()));
        (self.continue_token, self.version) = (metadata.r#continue, metadata.resource_version);
        Ok(true)
    }

    /// What was listed, in the version that is served, and the resourceVersion to watch it from.
    pub fn finish(self) -> (Scope, String) {
        (self.scope, self.version)
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
