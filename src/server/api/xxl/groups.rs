//! `/jobgroup/*`. Quorate keeps no list of apps: one exists while an executor or a job names it, or
//! the node's file does.

use std::collections::BTreeSet;

use quorate_engine::{Job, State};
use quorate_import::xxl::form::Group;
use quorate_model::limits::XXL_GROUP_ID;
use quorate_model::{Handler, Name, stable_hash};
use serde_json::{Value, json};

use super::StatedGroups;
use super::call::Call;
use super::parameters::mentions;
use crate::server::api::context::{Reply, RequestContext};
use crate::server::api::error::{Error, Result};

const ADVICE: &str =
    "start one of its executors, or name it in `groups` under [xxl] in every node's file";

/// The apps that one caller can see.
pub(super) struct Groups<'a> {
    state: &'a State,
    namespace: Name,
    stated: &'a StatedGroups,
}

impl<'a> Groups<'a> {
    pub(super) fn new(
        context: &RequestContext,
        state: &'a State,
        stated: &'a StatedGroups,
    ) -> Result<Groups<'a>> {
        Ok(Groups {
            state,
            namespace: context.namespace()?,
            stated,
        })
    }

    pub(super) fn has_job(&self, job: &Job) -> bool {
        let spec = job.spec();
        let is_for_executors = spec.action.handler().is_some_and(|each| each.xxl.is_some());
        is_for_executors && spec.key.namespace == self.namespace
    }

    /// The jobs that only executors run.
    pub(super) fn jobs(&self) -> impl Iterator<Item = (&'a Job, &'a Handler)> {
        let jobs = self.state.jobs_in(Some(&self.namespace), None);
        (jobs.filter(|job| self.has_job(job)))
            .filter_map(|job| Some((job, job.spec().action.handler()?)))
    }

    pub(super) fn id_of(&self, name: &str) -> u32 {
        let stated = self.stated.0.iter().find(|(_, each)| ***each == *name);
        let made =
            || XXL_GROUP_ID + (stable_hash(&[name.as_bytes()]) % u64::from(XXL_GROUP_ID)) as u32;
        stated.map_or_else(made, |(id, _)| *id)
    }

    pub(super) fn name_of(&self, id: u32) -> Result<&'a Name> {
        let found =
            (self.stated.0.get(&id)).or_else(|| self.names().find(|name| self.id_of(name) == id));
        found.ok_or_else(|| {
            Error::not_found(format!(
                "no app has the id {id}. Look its id up with /jobgroup/pageList, or keep XXL-JOB's with groups = {{ {id} = \"APP\" }} under [xxl] in every node's file"
            ))
        })
    }

    /// An app has fixed addresses if all its jobs have the same.
    pub(super) fn group(&self, name: &str) -> Group {
        let siblings = self.jobs().filter(|(_, handler)| *handler.group == *name);
        let mut lists = siblings.filter_map(|(_, handler)| Some(&handler.xxl.as_ref()?.addresses));
        let addresses =
            (lists.next()).filter(|first| !first.is_empty() && lists.all(|each| each == *first));
        Group {
            name: name.into(),
            addresses: addresses.map(|list| list.iter().map(Name::to_string).collect()),
        }
    }

    /// With repeats.
    fn names(&self) -> impl Iterator<Item = &'a Name> {
        let of_jobs = self.jobs().map(|(_, handler)| &handler.group);
        let of_executors = self.executors().map(|(group, ..)| group);
        self.stated.0.values().chain(of_executors).chain(of_jobs)
    }

    /// Each one's app and address, and whether it is up.
    fn executors(&self) -> impl Iterator<Item = (&'a Name, &'a Name, bool)> {
        let visible = |worker: &&quorate_engine::Worker| {
            quorate_planner::view::may_serve(worker, Some(&self.namespace))
        };
        self.state.workers().filter(visible).filter_map(|worker| {
            let address = worker.profile.executor.as_ref()?;
            Some((worker.profile.group.as_ref()?, address, worker.is_present()))
        })
    }

    fn describe(&self, name: &Name) -> Value {
        let fixed = self.group(name).addresses;
        let registered = self
            .executors()
            .filter(|(group, _, is_up)| *group == name && *is_up);
        let kind = u8::from(fixed.is_some());
        let addresses = fixed.unwrap_or_else(|| {
            registered
                .map(|(_, address, _)| address.to_string())
                .collect()
        });
        let addresses = Some(addresses).filter(|list| !list.is_empty());
        json!({
            "id": self.id_of(name),
            "appname": name,
            "title": name,
            "addressType": kind,
            "addressList": addresses.as_ref().map(|list| list.join(",")),
            "registryList": addresses,
            "updateTime": null,
        })
    }
}

/// An app has no title here, so a search by title matches only if the app's name is not given.
pub(super) async fn list(call: Call) -> Reply<Value> {
    call.read(|call, _, groups| {
        let [name, title] = ["appname", "title"].map(|field| call.parameters.text(field));
        let part = if name.is_empty() { title } else { name }.to_lowercase();
        let names = BTreeSet::from_iter(groups.names()).into_iter();
        let (page, total) =
            (call.parameters).page_of(names.filter(|name| mentions(name, &part)).collect())?;
        let described = page.map(|each| {
            let mut group = groups.describe(each);
            // Programs check that the app which they found has the title that they know.
            if **each == *name && !title.is_empty() {
                group["title"] = json!(title);
            }
            group
        });
        Ok(call.version.page(described.collect(), total))
    })
    .await
}

pub(super) async fn load(call: Call) -> Reply<Value> {
    let id = call.parameters.id(&["id"])?;
    let group = call.read(move |_, _, groups| Ok(groups.describe(groups.name_of(id)?)));
    Ok(call.version.success(group.await?))
}

/// Succeeds for an app that exists, since there is nothing to store.
pub(super) async fn save(call: Call) -> Reply<Value> {
    if call.parameters.text("addressType") == "1" {
        return Err(Error::invalid(
            "addressType",
            "fixed addresses are set on each job, as `xxl.addresses`",
        ));
    }
    call.read(|call, _, groups| {
        let name = call.parameters.text("appname");
        match groups.names().any(|each| **each == *name) {
            true => Ok(call.version.success(Value::Null)),
            false => Err(Error::not_found(format!(
                "there is no app named {name:?}; {ADVICE}"
            ))),
        }
    })
    .await
}
