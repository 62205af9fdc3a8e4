//! What a machine holds the project to: the direction of imports, and the stored format.

#[path = "../world/mod.rs"]
pub mod world;

mod format;
mod imports;
