//! The ways to name a guest.

use std::path::PathBuf;

use berth_model::printable;
use reqwest::Url;

use crate::digest::Digest;
use crate::error::Cause;

const OCI: &str = "oci://";

pub(crate) enum Reference {
    File(PathBuf),
    Web(Url),
    Registry(Artifact),
}

impl Reference {
    pub(crate) fn parse(text: &str) -> Result<Self, Cause> {
        let url = || Url::parse(text).map_err(|_| Cause::Reference("not a valid URL"));
        match text.split_once("://").map(|(scheme, _)| scheme) {
            None if text.is_empty() => Err(Cause::Reference("the reference is empty")),
            None => Ok(Self::File(text.into())),
            Some("file") => url()?
                .to_file_path()
                .map(Self::File)
                .map_err(|()| Cause::Reference("a file URL needs an absolute path, as in file:///plugins/berth.wasm")),
            Some("https" | "http") => url().map(Self::Web),
            Some("oci") => Artifact::parse(text).map(Self::Registry),
            Some(_) => Err(Cause::Reference("the scheme must be oci://, https:// or file://")),
        }
    }
}

/// A place in a registry.
pub(crate) struct Artifact {
    pub(crate) host: String,
    pub(crate) repository: String,
    pub(crate) tag: Option<String>,
    /// The manifest's. When pulling, it overrules the tag.
    pub(crate) digest: Option<Digest>,
}

impl Artifact {
    pub(crate) fn parse(text: &str) -> Result<Self, Cause> {
        let name = text.strip_prefix(OCI).ok_or(Cause::Reference("not an oci:// reference"))?;
        if has_credentials(name) {
            return Err(Cause::Reference("credentials belong in the Docker configuration, not in a reference"));
        }
        // The parser would fill in Docker Hub.
        if !names_a_host(name) {
            return Err(Cause::Reference("a reference must name its registry, as in registry.example.com/berth:v1"));
        }
        let malformed = || Cause::Reference("expected HOST/REPOSITORY in lower case, then :TAG or @sha256:DIGEST");
        let parsed: oci_client::Reference = name.parse().map_err(|_| malformed())?;
        Ok(Self {
            host: parsed.resolve_registry().to_owned(),
            repository: parsed.repository().to_owned(),
            tag: parsed.tag().map(str::to_owned),
            digest: parsed.digest().map(|digest| Digest::parse(digest).ok_or_else(malformed)).transpose()?,
        })
    }

    pub(crate) fn pinned(&self, manifest: &Digest) -> String {
        format!("{OCI}{}/{}@{manifest}", self.host, self.repository)
    }
}

/// Whether text with no scheme reads as `HOST/REPOSITORY` rather than as a path.
pub fn is_registry_reference(text: &str) -> bool {
    !text.contains("://") && !text.ends_with(".wasm") && (names_a_host(text) || has_credentials(text))
}

/// Takes text with no scheme for `HOST/REPOSITORY`.
pub fn registry_by_default(text: &str) -> String {
    if text.contains("://") { text.to_owned() } else { format!("{OCI}{text}") }
}

fn names_a_host(name: &str) -> bool {
    let Some((first, _)) = name.split_once('/') else { return false };
    first == "localhost" || (first.contains(['.', ':']) && !first.starts_with('.'))
}

fn has_credentials(name: &str) -> bool {
    after_credentials(name).len() < name.len()
}

/// A password may hold any character, so this cuts at the last `@` that a host and a path follow.
fn after_credentials(text: &str) -> &str {
    let at = text.rfind('/').and_then(|slash| text[..slash].rfind('@'));
    let at = at.or_else(|| text.rfind('@').filter(|_| !text.contains('/') && !text.contains("@sha256:")));
    at.map_or(text, |at| &text[at + 1..])
}

/// A reference that is fit for logs: printable, and without a URL's user, password, query and fragment.
pub fn redact(reference: &str) -> String {
    let Some((scheme, rest)) = reference.split_once("://") else {
        let place = if is_registry_reference(reference) { after_credentials(reference) } else { reference };
        return printable(place).into_owned();
    };
    if let ("https" | "http" | "file", Ok(url)) = (scheme, Url::parse(reference)) {
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        return format!("{scheme}://{}{port}{}", url.host_str().unwrap_or_default(), url.path());
    }
    let place = after_credentials(rest).split(['?', '#', '&']).next().unwrap_or_default();
    printable(&format!("{scheme}://{place}")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redaction_drops_secrets_and_keeps_the_place() {
        for (reference, shown) in [
            ("https://me:secret@example.com:8443/a.wasm?token=secret#secret", "https://example.com:8443/a.wasm"),
            ("https://example.com/a.wasm?user=a@b&token=se/cret", "https://example.com/a.wasm"),
            ("https://me:se/cr@et@example.com/a.wasm", "https://example.com/a.wasm"),
            ("oci://me:se/cret@example.com/berth@sha256:ab", "oci://example.com/berth@sha256:ab"),
            ("oci://me:secret@example.com", "oci://example.com"),
            ("me:secret@example.com/berth:v1", "example.com/berth:v1"),
            ("ftp://me:secret@example.com/a", "ftp://example.com/a"),
            ("plugins/a@2/b\n.wasm", r"plugins/a@2/b\n.wasm"),
        ] {
            assert_eq!(redact(reference), shown);
        }
    }

    #[test]
    fn no_registry_is_assumed() {
        for name in ["berth", "berth:v1", "team/berth:v1", "example.com", "", "/berth", "./berth"] {
            let refusal = Artifact::parse(&format!("{OCI}{name}")).err().unwrap().to_string();
            assert!(refusal.contains("must name its registry"), "{name}: {refusal}");
        }
    }

    #[test]
    fn a_missing_tag_is_latest() {
        let artifact = Artifact::parse("oci://localhost:5000/team/berth").unwrap();
        assert_eq!((&*artifact.host, &*artifact.repository), ("localhost:5000", "team/berth"));
        assert_eq!(artifact.tag.as_deref(), Some("latest"));
    }

    #[test]
    fn paths_are_told_from_registry_references() {
        for path in ["berth.wasm", "dist/berth", "./a.b/c", "../berth", "/a.b/c", "v1.2/berth.wasm"] {
            assert!(!is_registry_reference(path), "{path}");
        }
        for name in ["localhost/berth", "127.0.0.1:5000/berth:v1", "example.com/a/b", "me@registry/berth"] {
            assert!(is_registry_reference(name), "{name}");
        }
    }
}
