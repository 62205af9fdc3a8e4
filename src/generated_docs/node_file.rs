//! `docs/reference/node-file.md`, from the list of the node file's keys.

use quorate::server::node::config::KEYS;

use super::{page_header, table};

const INTRODUCTION: &str = "\
`quorate node --config FILE` reads this TOML file once, as it starts. [`quorate init`](../guides/operate/nodes.md) writes one for
each node. An unknown key is an error, and relative paths start from the file's folder.

In any value, `${NAME}` stands for that environment variable, as in `name = \"${POD_NAME}\"`. A variable that is unset or empty is
an error, for every command that takes `--config`.
";

/// The text above each table, by the prefix of its keys.
const SECTIONS: [(&str, &str); 3] = [
    ("", INTRODUCTION),
    (
        "xxl.",
        "\n## `[xxl]`\n\nWith this table, the node serves [XXL-JOB executors](../guides/migrate/xxl-job.md).\n",
    ),
    (
        "oidc.",
        "\n## `[oidc]`\n\nThis table turns on [single sign-on](../guides/operate/sign-in.md).\n",
    ),
];

pub(super) fn page() -> String {
    let mut page = page_header("The node file", "src/server/node/config/keys.rs");
    let mut listed = 0;
    for (prefix, text) in SECTIONS {
        let rows = Vec::from_iter(KEYS.iter().filter_map(|key| {
            let name = (key.name.strip_prefix(prefix)).filter(|name| !name.contains('.'))?;
            let line = format!("`{name} = {}`", key.example);
            Some([line, key.default.to_owned(), key.meaning.to_owned()])
        }));
        listed += rows.len();
        page += &format!("{text}\n{}", table(["Example", "Default", "Meaning"], rows));
    }
    assert_eq!(listed, KEYS.len(), "add the new table to SECTIONS");
    page
}
