//! Every test that starts real processes. They are one program, so that the server is linked once.

mod action;
mod api;
mod cli;
mod cluster;
mod history;
mod import;
mod remote;
mod sdk;
mod sign_in;
mod xxl;
