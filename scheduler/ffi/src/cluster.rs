//! Passes the guest's look-ups to the scheduler.

use berth_core::{Lookup, Unreadable};
use berth_model::ClaimUser;

use crate::abi::{Answer, Bytes, Status, text};
use crate::list;

/// Valid only during the call that it was passed to. The runtime keeps it no longer.
#[repr(C)]
pub(crate) struct Cluster {
    lookup: unsafe extern "C" fn(usize, Bytes) -> Answer,
    context: usize,
}

impl Cluster {
    /// `None` if the answer holds an absent item.
    fn ask<'a>(&self, query: impl IntoIterator<Item = &'a str>) -> Result<Option<Vec<Vec<u8>>>, Unreadable> {
        let query = list::encode(query)?;
        // SAFETY: `query` outlives the call, and `berth.h` has the scheduler answer with a buffer of ours.
        let (status, data) = unsafe {
            let answer = (self.lookup)(self.context, Bytes::of(&query));
            (answer.status, answer.data.take())
        };
        if status != Status::Ok as u32 {
            return Err(text(&data).into_owned());
        }
        Ok(list::decode(&data)?.into_iter().map(|item| item.map(<[u8]>::to_vec)).collect())
    }
}

impl Lookup for Cluster {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        Ok(self.ask(["get", resource, namespace, name])?.and_then(|mut objects| objects.pop()))
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        let query = ["find", resource, index].into_iter().chain(key.iter().map(String::as_str));
        Ok(self.ask(query)?.unwrap_or_default())
    }

    fn is_served(&self, resource: &str) -> Result<bool, Unreadable> {
        Ok(self.ask(["served", resource])?.is_some())
    }

    fn users_of_claim(&self, namespace: &str, claim: &str) -> Result<Vec<ClaimUser>, Unreadable> {
        let names = self.ask(["users", namespace, claim])?.unwrap_or_default();
        let user = |[pod, node]: &[Vec<u8>; 2]| ClaimUser { pod: text(pod).into(), node: text(node).into() };
        Ok(names.as_chunks().0.iter().map(user).collect())
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        let names = self.ask(["nodes", key, value, &limit.to_string()])?;
        Ok(names.map(|names| names.iter().map(|name| text(name).into_owned()).collect()))
    }
}
