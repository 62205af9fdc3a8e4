//! Imports point one way, and the deciding code touches nothing outside itself.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Each module, and the others that it may name. A module may name only those above it.
#[rustfmt::skip]
const LAYERS: &[(&str, &[&str])] = &[
    ("model", &[]),
    ("console", &[]),
    ("outbound", &[]),
    ("secrets", &["model"]),
    ("schedule", &["model"]),
    ("protocol", &["model"]),
    ("document", &["model", "schedule"]),
    ("import", &["model", "schedule", "document"]),
    ("wire", &["model", "protocol", "document"]),
    ("state", &["model", "protocol"]),
    ("planner", &["model", "schedule", "protocol", "state"]),
    ("why", &["model", "schedule", "protocol", "document", "wire", "state"]),
    ("action", &["model", "secrets", "protocol"]),
    ("worker", &["model", "secrets", "protocol", "action"]),
    ("cluster", &["model", "protocol", "state"]),
    ("leader", &["model", "protocol", "state", "planner", "cluster"]),
    ("auth", &["model", "state"]),
    ("api", &["model", "console", "schedule", "protocol", "document", "wire", "state", "planner", "why", "action", "cluster", "auth"]),
    ("alert", &["model", "secrets", "outbound", "schedule", "document", "wire", "state", "why", "action", "cluster", "api"]),
    ("xxl", &["model", "outbound", "protocol", "document", "state", "action", "cluster", "leader", "auth"]),
    ("node", &["model", "secrets", "schedule", "protocol", "document", "state", "action", "worker", "cluster", "leader", "api", "alert", "xxl"]),
    ("client", &["model", "outbound", "wire", "auth", "node"]),
    ("remote", &["model", "secrets", "protocol", "wire", "action", "worker", "client"]),
    ("cli", &["model", "schedule", "document", "import", "wire", "action", "auth", "node", "client", "remote"]),
];

const PURE: &[&str] = &[
    "model", "schedule", "protocol", "document", "import", "wire", "state", "planner", "why",
];
const IMPURE: &[&str] = &[
    "tokio",
    "std::fs",
    "std::net",
    "std::process",
    "std::thread",
    "std::env",
    "::now()",
    "rand",
    "HashMap",
    "HashSet",
    "quorate_raft",
];

fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| match path.extension() {
            None if path.is_dir() => sources(&path),
            Some(extension) if extension == "rs" => {
                let text = fs::read_to_string(&path).unwrap();
                let code: Vec<&str> = text
                    .lines()
                    .filter(|line| !line.trim_start().starts_with("//"))
                    .collect();
                vec![(path, code.join("\n"))]
            }
            _ => Vec::new(),
        })
        .collect()
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The first segment of each path that starts with `crate::`, also within braces.
fn modules_named(code: &str) -> BTreeSet<&str> {
    let word = |text: &'_ str| {
        text.find(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .unwrap_or(text.len())
    };
    let mut named = BTreeSet::new();
    for (place, _) in code
        .match_indices("crate::")
        .filter(|(place, _)| !code[..*place].ends_with('_'))
    {
        let rest = &code[place + "crate::".len()..];
        let mut starts = vec![0];
        let mut depth = 0;
        for (place, letter) in rest.char_indices() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match depth {
                0 => break,
                1 if letter == '{' || letter == ',' => starts.push(place + 1),
                _ => {}
            }
        }
        let starts = starts.into_iter().map(|start| rest[start..].trim_start());
        named.extend(
            starts
                .map(|text| &text[..word(text)])
                .filter(|name| !name.is_empty()),
        );
    }
    named
}

#[test]
fn paths_are_found_within_braces() {
    assert_eq!(
        modules_named("use crate::{api, state::{A, B},\n why};\nuse crate::model::{C, D};"),
        ["api", "model", "state", "why"].into()
    );
}

#[test]
fn imports_point_one_way() {
    let folders = fs::read_dir(root())
        .unwrap()
        .map(|entry| entry.unwrap())
        .filter(|entry| entry.path().is_dir());
    let folders: BTreeSet<String> = folders
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect();
    assert_eq!(
        folders,
        LAYERS.iter().map(|(name, _)| name.to_string()).collect()
    );
    let mut wrong = Vec::new();
    for (place, (module, allowed)) in LAYERS.iter().enumerate() {
        assert!(
            allowed
                .iter()
                .all(|name| LAYERS[..place].iter().any(|(above, _)| above == name)),
            "{module} names one below it"
        );
        for (path, code) in sources(&root().join(module)) {
            let named = modules_named(&code)
                .into_iter()
                .filter(|name| name != module && !allowed.contains(name));
            wrong.extend(named.map(|name| format!("{} imports {name}", path.display())));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_core_has_no_runtime_clock_randomness_or_hash_order() {
    for (path, code) in PURE.iter().flat_map(|module| sources(&root().join(module))) {
        let words: BTreeSet<&str> = code
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .collect();
        for banned in IMPURE {
            let found = if banned.contains("::") {
                code.contains(banned)
            } else {
                words.contains(banned)
            };
            assert!(!found, "{} uses {banned}", path.display());
        }
    }
}

#[test]
fn only_the_raft_crate_depends_on_openraft_sled_and_bincode() {
    let manifest: toml::Table = include_str!("../../Cargo.toml").parse().unwrap();
    for name in ["openraft", "sled", "bincode"] {
        assert!(manifest["dependencies"].get(name).is_none(), "{name}");
    }
}
