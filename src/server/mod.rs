//! One node of a cluster.

mod alerts;
pub mod api;
pub mod auth;
pub mod cluster;
mod console;
mod leader;
pub mod node;
mod xxl;
