//! What the client commands share: their options, calls within a namespace, and paged lists.

use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use quorate_api::wire::{self, Stamp};
use quorate_client::{Call, Client, Target};
use quorate_model::limits;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::output::{self, remark};
use super::times::{self, Sense};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Options {
    /// Reach the node of this node file, as the admin
    #[arg(long, short, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// URLs of nodes, separated by commas [default: QUORATE_SERVER]
    #[arg(long, global = true, value_name = "URLS")]
    server: Option<String>,
    /// The jobs' namespace; in a list, '*' is all of them
    #[arg(
        long,
        short,
        global = true,
        env = "QUORATE_NAMESPACE",
        hide_env_values = true,
        value_name = "NAME"
    )]
    pub namespace: Option<String>,
    /// Print the API's answer as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

pub struct Session {
    pub client: Client,
    pub namespace: Option<String>,
    pub json: bool,
}

impl Options {
    pub fn target(&self) -> Result<Target> {
        super::target::find(self.server.as_deref(), self.config.as_deref())
    }

    pub fn connect(&self) -> Result<Session> {
        Ok(Session {
            client: Client::new(self.target()?)?,
            namespace: self.namespace.clone().filter(|name| !name.is_empty()),
            json: self.json,
        })
    }
}

impl Session {
    pub fn get(&self, path: &[&str]) -> Call {
        self.call(Method::GET, path)
    }

    pub fn post(&self, path: &[&str]) -> Call {
        self.call(Method::POST, path)
    }

    pub fn call(&self, method: Method, path: &[&str]) -> Call {
        let namespaced = ["jobs", "runs", "calendars", "apply"].contains(&path[0]);
        Call::new(method, path)
            .query_if("namespace", self.namespace.as_ref().filter(|_| namespaced))
    }

    pub async fn job(&self, name: &str) -> Result<wire::Job> {
        Ok(self.client.json(self.get(&["jobs", name])).await?)
    }

    pub async fn zone(&self, job: &str) -> Result<Zone> {
        Ok(Zone::of(&self.job(job).await?))
    }

    /// The zone of a run's job, which may be in another namespace, or deleted.
    pub async fn zone_of(&self, run: &wire::Run) -> Result<Zone> {
        let call = self
            .get(&["jobs", &run.job])
            .query("namespace", &run.namespace);
        match self.client.json(call).await {
            Ok(job) => Ok(Zone::of(&job)),
            Err(error) if error.is_not_found() => self.cluster_zone().await,
            Err(error) => Err(error.into()),
        }
    }

    /// For times that belong to no one job.
    pub async fn cluster_zone(&self) -> Result<Zone> {
        let cluster: wire::Cluster = self.client.json(self.get(&["cluster"]).fresh()).await?;
        Ok(Zone::named(&cluster.timezone))
    }

    /// Makes a call. With `--json` it prints the answer, and otherwise has `for_people` do so.
    pub async fn show<T: DeserializeOwned>(
        &self,
        call: Call,
        for_people: impl AsyncFnOnce(&T) -> Result<()>,
    ) -> Result<T> {
        let body: Box<RawValue> = self.client.json(call).await?;
        let answer = read(&body)?;
        match self.json {
            true => output::json(&body)?,
            false => for_people(&answer).await?,
        }
        Ok(answer)
    }

    pub fn pages<T>(&self, call: Call, limit: Option<NonZeroUsize>) -> Pages<'_, T> {
        Pages {
            client: &self.client,
            call,
            left: limit.map_or(usize::MAX, NonZeroUsize::get),
            cursor: None,
            started: false,
            item: PhantomData,
        }
    }

    /// Says what was done, unless the output is for a program.
    pub fn confirm(&self, text: String) -> Result<()> {
        if self.json { Ok(()) } else { output::say(text) }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(time) = self.client.stale_as_of() {
            remark(format!(
                "warning: the cluster has no quorum, so nothing fires. This is one node's copy, as of {time}, and may be stale."
            ));
        }
    }
}

fn read<T: DeserializeOwned>(body: &RawValue) -> Result<T> {
    serde_json::from_str(body.get())
        .context("cannot read the node's answer; is it a much newer version?")
}

/// A list, to its end or to a limit.
pub struct Pages<'a, T> {
    client: &'a Client,
    call: Call,
    left: usize,
    cursor: Option<String>,
    started: bool,
    item: PhantomData<T>,
}

impl<T: DeserializeOwned> Pages<'_, T> {
    pub async fn next(&mut self) -> Result<Option<Vec<T>>> {
        let items = self.next_raw().await?;
        (items.map(|items| items.iter().map(|item| read(item)).collect())).transpose()
    }

    pub async fn all(mut self) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while let Some(items) = self.next().await? {
            all.extend(items);
        }
        Ok(all)
    }

    /// Prints all the pages as one.
    pub async fn print_json(mut self) -> Result<()> {
        let (mut text, mut separator) = (r#"{"items":["#.to_owned(), "\n");
        while let Some(items) = self.next_raw().await? {
            for item in items {
                text += std::mem::replace(&mut separator, ",\n");
                text += &output::json_text(&item)?;
            }
            output::raw(std::mem::take(&mut text).as_bytes())?;
        }
        output::raw(format!("\n],\"next\":{}}}\n", output::json_text(&self.cursor)?).as_bytes())
    }

    /// Whether the limit left some out.
    pub fn has_more(&self) -> bool {
        self.cursor.is_some()
    }

    async fn next_raw(&mut self) -> Result<Option<Vec<Box<RawValue>>>> {
        if self.left == 0 || (self.started && self.cursor.is_none()) {
            return Ok(None);
        }
        let call = self
            .call
            .clone()
            .query("limit", self.left.min(limits::PAGE_MOST));
        let call = call.query_if("cursor", self.cursor.as_ref());
        let page: wire::Page<Box<RawValue>> = self.client.json(call).await?;
        self.left = self.left.saturating_sub(page.items.len());
        (self.cursor, self.started) = (page.next, true);
        Ok(Some(page.items))
    }
}

/// The zone in which a person reads and types the API's times.
#[derive(Clone)]
pub struct Zone(pub TimeZone);

impl Zone {
    /// A zone that only a newer node knows is shown as UTC; every time shown has its offset.
    pub fn named(name: &str) -> Zone {
        Zone(quorate_schedule::zone(name).unwrap_or(TimeZone::UTC))
    }

    pub fn of(job: &wire::Job) -> Zone {
        Zone::named(job.definition.timezone.as_deref().unwrap_or_default())
    }

    /// Empty for no time.
    pub fn show(&self, time: impl Into<Option<Stamp>>) -> String {
        output::cell(time.into().map(|Stamp(time)| times::show(time, &self.0)))
    }

    pub fn read(&self, text: &str, sense: Sense) -> Result<Stamp> {
        times::typed(text, &self.0, times::now(), sense).map(Stamp)
    }

    pub fn read_if(&self, text: Option<&str>, sense: Sense) -> Result<Option<Stamp>> {
        text.map(|text| self.read(text, sense)).transpose()
    }
}
