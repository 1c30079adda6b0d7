//! The webhook fails open, so nothing else would notice that the API server no longer reaches it.

use std::sync::Arc;
use std::time::Duration;

use berth_live::{Api, has_webhook_configuration, passes_webhook};
use tokio::time::sleep;

use crate::metrics::Metrics;

const INTERVAL: Duration = Duration::from_secs(30);
/// The time before the first check, and between the checks while they fail.
const SOON: Duration = Duration::from_secs(5);

pub(super) async fn keep_checking(api: Api, namespace: String, name: String, metrics: Arc<Metrics>) {
    let (mut wait, mut previous, mut reported) = (SOON, None, None);
    loop {
        sleep(wait).await;
        let answer = passes_webhook(&api, &namespace).await;
        metrics.count_webhook_check(answer.as_ref().ok().copied());
        wait = if matches!(answer, Ok(false)) { SOON } else { INTERVAL };
        let fault = match answer {
            Ok(true) => None,
            Ok(false) if has_webhook_configuration(&api, &name).await == Some(false) => {
                Some(format!("new pods are not being gated: the MutatingWebhookConfiguration {name} is missing"))
            }
            Ok(false) => Some(
                "new pods are not being gated: the API server does not reach the webhook. Run `berth doctor`".into(),
            ),
            Err(error) => Some(format!("cannot check that the webhook is reached: {error}")),
        };
        // A replica that has just started may not be behind its Service yet, so a fault must show twice.
        match &fault {
            Some(why) if fault == previous && fault != reported => tracing::warn!("{why}"),
            None if reported.is_some() => tracing::info!("the API server reaches the webhook again"),
            _ => {
                previous = fault;
                continue;
            }
        }
        (previous, reported) = (fault.clone(), fault);
    }
}
