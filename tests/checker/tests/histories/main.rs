//! Histories that look wrong and are not. Each is paired with the nearest one that is wrong.

mod accounts;
mod callbacks;
mod neighbours;
mod repeats;
mod rivals;
mod rounds;
mod samples;
