//! The routes of XXL-JOB's admin that programs call, in the forms of versions 2.3 to 3.4.
//!
//! They are served on the executors' port. The password of a login is a Quorate token, and the cookie
//! holds that token, so each call passes the same checks as one to the API.
//!
//! | File | What it does |
//! |---|---|
//! | `envelope` | Turns a cookie into a token, and any answer into XXL-JOB's shape |
//! | `call`, `parameters` | Reads a call's query and form |
//! | `jobs`, `groups` | `/jobinfo/*` and `/jobgroup/*` |

mod call;
mod envelope;
mod groups;
mod jobs;
mod parameters;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Router};
use quorate_model::Name;

use self::envelope::Version;
use super::access::{AccessRule, ApiState, authenticate, authorize};
use super::threads::assign_threads;
use super::upgrade::await_conversion;
use crate::server::auth::Permission::{self, AnyToken, Operate, Read, WriteHandlerJobs};

/// The apps that the node's file names, by the ids that they had in XXL-JOB.
#[derive(Clone)]
struct StatedGroups(Arc<BTreeMap<u32, Name>>);

pub(super) fn router(api: ApiState, groups: BTreeMap<u32, Name>) -> Router {
    let (cluster, threads) = (api.cluster.clone(), api.capacity.threads.clone());
    let guard = |permission: Permission, handler: MethodRouter| {
        let rule = AccessRule {
            permission,
            parameters: Vec::new(),
            local: false,
            batched: false,
        };
        handler.route_layer(from_fn_with_state(Arc::new(rule), authorize))
    };
    // XXL-JOB takes any method, and its clients use these two.
    macro_rules! either {
        ($handler:expr) => {
            get($handler).post($handler)
        };
    }
    let routes = Router::new()
        .route(
            Version::Before3_3.login_path(),
            guard(AnyToken, post(envelope::done)),
        )
        .route(
            Version::Since3_3.login_path(),
            guard(AnyToken, post(envelope::done)),
        )
        .route("/logout", guard(AnyToken, post(envelope::done)))
        .route("/auth/logout", guard(AnyToken, post(envelope::done)))
        .route("/jobinfo/pageList", guard(Read, either!(jobs::list)))
        .route("/jobinfo/add", guard(WriteHandlerJobs, either!(jobs::add)))
        .route(
            "/jobinfo/insert",
            guard(WriteHandlerJobs, either!(jobs::add)),
        )
        .route(
            "/jobinfo/update",
            guard(WriteHandlerJobs, either!(jobs::update)),
        )
        .route(
            "/jobinfo/remove",
            guard(WriteHandlerJobs, either!(jobs::remove)),
        )
        .route(
            "/jobinfo/delete",
            guard(WriteHandlerJobs, either!(jobs::remove)),
        )
        .route("/jobinfo/start", guard(Operate, either!(jobs::start)))
        .route("/jobinfo/stop", guard(Operate, either!(jobs::stop)))
        .route("/jobinfo/trigger", guard(Operate, either!(jobs::trigger)))
        .route("/jobgroup/pageList", guard(Read, either!(groups::list)))
        .route("/jobgroup/loadById", guard(Read, either!(groups::load)))
        .route("/jobgroup/save", guard(Read, either!(groups::save)))
        .route("/jobgroup/insert", guard(Read, either!(groups::save)))
        .route_layer(from_fn_with_state(api, authenticate))
        .route_layer(from_fn_with_state(cluster, await_conversion))
        .route_layer(from_fn(envelope::translate))
        .route_layer(from_fn_with_state(threads, assign_threads))
        .route_layer(Extension(StatedGroups(Arc::new(groups))));
    routes.clone().nest("/xxl-job-admin", routes)
}
