//! The values of one attempt's secrets, read as it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, ensure};
use hyper::header::HeaderValue;
use quorate_model::limits::{ATTEMPT_SECRET_BYTES, SECRET_WAIT};
use quorate_model::{Action, Value};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::folder::Secrets;
use crate::http::basic_credentials;

/// The values by name. This has no `Debug`, so that it cannot end up in a log.
#[derive(Default)]
pub(crate) struct SecretValues(BTreeMap<String, String>);

impl SecretValues {
    /// Reads every secret that the action names.
    pub(crate) async fn read(
        secrets: Secrets,
        action: Arc<Action>,
    ) -> anyhow::Result<SecretValues> {
        let reading = spawn_blocking(move || SecretValues::read_blocking(&secrets, &action));
        let read = timeout(SECRET_WAIT.duration(), reading).await.ok();
        read.with_context(|| format!("its secrets could not be read within {SECRET_WAIT}"))??
    }

    fn read_blocking(secrets: &Secrets, action: &Action) -> anyhow::Result<SecretValues> {
        let (mut values, mut bytes) = (BTreeMap::<String, String>::new(), 0);
        for name in action.secrets() {
            // Each is read once, so that two uses agree even while the file is being replaced.
            if !values.contains_key(name) {
                values.insert(name.to_owned(), secrets.read(name)?);
            }
            let value = &values[name];
            match action {
                // Keys and certificates have many lines.
                _ if action.secret_values().all(|each| each != name) => {}
                Action::Http(_) => ensure!(
                    HeaderValue::try_from(value).is_ok(),
                    "the secret {name:?} has a character that a header cannot carry, such as a line break"
                ),
                _ => ensure!(
                    !value.contains('\0'),
                    "the secret {name:?} contains a NUL character, which no process can be given"
                ),
            }
            bytes += value.len();
            ensure!(
                bytes <= ATTEMPT_SECRET_BYTES,
                "with {name:?}, the job's secrets have more than {ATTEMPT_SECRET_BYTES} bytes in all"
            );
        }
        Ok(SecretValues(values))
    }

    /// `value` must belong to the action that these were read for.
    pub(crate) fn resolve<'a>(&'a self, value: &'a Value) -> &'a str {
        match value {
            Value::Plain(text) => text,
            Value::Secret(name) => self.named(name),
        }
    }

    /// The action that these were read for must name it.
    pub(crate) fn named(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// What an attempt's output must not show: the values that it is given, in the forms in which they
    /// are commonly repeated.
    pub(crate) fn masked_texts(&self, action: &Action) -> BTreeSet<String> {
        let mut texts = BTreeSet::new();
        for value in action.secret_values().map(|name| self.named(name).trim()) {
            // A server that refuses `Bearer TOKEN` tends to quote the token alone.
            let credentials = (value.split_once(' '))
                .filter(|_| matches!(action, Action::Http(_)))
                .map(|(_, rest)| rest.trim_start());
            for text in credentials.into_iter().chain([value]) {
                let json = serde_json::Value::from(text).to_string();
                texts.extend([text.to_owned(), json[1..json.len() - 1].to_owned()]);
            }
        }
        // A proxy's error page may quote the request.
        if let Action::Http(http) = action
            && let Some(proxy) = &http.options().proxy
            && let Ok(url) = self.resolve(proxy).trim().parse()
            && let Some(credentials) = basic_credentials(&url)
        {
            let text = credentials.to_str().unwrap_or_default();
            texts.insert(text.trim_start_matches("Basic ").to_owned());
        }
        texts
    }
}
