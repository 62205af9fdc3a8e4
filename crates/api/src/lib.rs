//! What users write, and what they get back: job files and the bodies of the HTTP API.
//!
//! [`document`] reads jobs, calendars and timers and checks them into the model's types. [`wire`]
//! holds every other JSON body. Both are plain data, shared by the server and its clients.

pub mod document;
pub mod wire;
