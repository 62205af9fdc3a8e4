//! A node: its file, and the parts that it runs.

pub mod config;

pub use config::Config;
