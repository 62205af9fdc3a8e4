//! Applies a job file in parts, after a dry run of them all, and prunes what none of them has.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail};
use quorate_api::document::JobFile;
use quorate_api::wire::{self, AppliedJob, Effect};
use quorate_model::{DEFAULT_NAMESPACE, Key, SourceFile};
use reqwest::Method;

use super::locate_in_file;
use super::parts::{Part, divide, key_of, parents_first};
use super::set::Set;
use crate::cli::connect::ApiClient;

const UNFINISHED: &str =
    "this file is applied in parts, and only some are done; apply it again to finish";

pub(super) struct LargeApply<'a> {
    pub api: &'a ApiClient,
    pub file: &'a JobFile,
    pub set: &'a Set,
    pub prune: bool,
    pub dry_run: bool,
}

/// A stored job that the file does not have, in one of the file's namespaces.
struct Unlisted {
    key: Key,
    parents: Vec<Key>,
    is_of_set: bool,
    source: Option<SourceFile>,
    revision: u64,
    pending_timers: u64,
}

impl LargeApply<'_> {
    pub(super) async fn run(&self) -> Result<wire::Applied> {
        let token: wire::Token = self.api.client.json(self.api.get(&["me"])).await?;
        let namespace = self.api.namespace.clone().or(token.namespace);
        let namespace = namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let parts = divide(self.file, namespace)?;
        let mut applied = self.send(&parts, true).await?;
        let pruned = match self.prune {
            true => self.to_prune(namespace).await?,
            false => Vec::new(),
        };
        if !self.dry_run {
            applied = self.send(&parts, false).await.context(UNFINISHED)?;
            for Unlisted { key, revision, .. } in &pruned {
                let request = (self.api.request(Method::DELETE, &["jobs", &key.name]))
                    .query("namespace", &key.namespace)
                    .header("if-match", revision);
                self.api.client.delete(request).await.context(UNFINISHED)?;
            }
        }
        applied.jobs.extend(pruned.iter().map(|job| AppliedJob {
            namespace: job.key.namespace.to_string(),
            name: job.key.name.to_string(),
            effect: Effect::Deleted,
            before: None,
            after: None,
            previous_set: None,
            pending_timers: Some(job.pending_timers),
        }));
        Ok(applied)
    }

    async fn send(&self, parts: &[Part], dry_run: bool) -> Result<wire::Applied> {
        let mut all = wire::Applied {
            dry_run,
            jobs: Vec::new(),
            calendars: Vec::new(),
            namespaces: Vec::new(),
            pools: Vec::new(),
            warnings: Vec::new(),
        };
        for part in parts {
            let body = part.request(self.file, self.set, dry_run);
            let answer = self
                .api
                .client
                .json(super::apply_request(self.api, &body))
                .await;
            let mut applied =
                answer.map_err(|error| locate_in_file(error.into(), self.file, part))?;
            part.keep_own(&mut applied);
            all.jobs.extend(applied.jobs);
            all.calendars.extend(applied.calendars);
            all.namespaces.extend(applied.namespaces);
            all.pools.extend(applied.pools);
            all.warnings.extend(applied.warnings);
        }
        Ok(all)
    }

    /// The set's other jobs, children first, so that each can be deleted in its turn.
    async fn to_prune(&self, default_namespace: &str) -> Result<Vec<Unlisted>> {
        let listed = self.file.jobs.iter().map(|job| {
            let key = key_of(&job.namespace, &job.name, default_namespace);
            (key, job.after.as_deref().unwrap_or_default())
        });
        let listed = BTreeMap::from_iter(listed);
        let mut namespaces = BTreeSet::from_iter(listed.keys().map(|key| &*key.namespace));
        if namespaces.is_empty() {
            namespaces.extend(self.api.namespace.as_deref());
        }
        let mut unlisted = Vec::new();
        for namespace in namespaces {
            let request = self.api.get(&["jobs"]).query("namespace", namespace);
            let mut pages = self.api.pages(request.never_stale(), None);
            while let Some(jobs) = pages.next::<wire::Job>().await? {
                let jobs = jobs.iter().map(|job| self.unlisted(namespace, job));
                unlisted.extend(jobs.filter(|job| !listed.contains_key(&job.key)));
            }
        }
        let (pruned, kept): (Vec<_>, Vec<_>) = unlisted.into_iter().partition(|job| job.is_of_set);
        if let Some(source) = self.set.source.as_ref().filter(|_| self.set.is_default) {
            for job in &pruned {
                (source.check_may_prune(&job.key, job.source.as_ref()))
                    .map_err(anyhow::Error::msg)?;
            }
        }
        let indexes = BTreeMap::from_iter(pruned.iter().map(|job| &job.key).zip(0..));

        let in_file = listed
            .iter()
            .map(|(key, after)| (key, siblings(key, after)));
        let elsewhere = kept.iter().map(|job| (&job.key, job.parents.clone()));
        for (child, parents) in in_file.chain(elsewhere) {
            if let Some(parent) = parents.iter().find(|parent| indexes.contains_key(parent)) {
                bail!("job \"{child}\" comes after \"{parent}\"; change or delete it first");
            }
        }
        let parents = pruned.iter().map(|job| {
            Vec::from_iter(
                job.parents
                    .iter()
                    .filter_map(|key| indexes.get(key).copied()),
            )
        });
        let order = parents_first(&Vec::from_iter(parents)).map_err(|_| {
            anyhow!("the jobs changed while they were listed; apply the file again")
        })?;
        let mut pruned = Vec::from_iter(pruned.into_iter().map(Some));
        Ok(Vec::from_iter(
            order
                .into_iter()
                .rev()
                .filter_map(|index| pruned[index].take()),
        ))
    }

    fn unlisted(&self, namespace: &str, job: &wire::Job) -> Unlisted {
        let doc = &job.definition;
        let key = key_of(&doc.namespace, &doc.name, namespace);
        Unlisted {
            parents: siblings(&key, doc.after.as_deref().unwrap_or_default()),
            key,
            is_of_set: job.status.set.as_deref() == Some(&self.set.name),
            source: job.status.source.clone(),
            revision: doc.revision.unwrap_or_default(),
            pending_timers: job.status.pending_timers,
        }
    }
}

fn siblings(key: &Key, names: &[String]) -> Vec<Key> {
    Vec::from_iter(names.iter().map(|name| Key::new(&key.namespace, name)))
}
