//! The `[oidc]` table of a node file.

use quorate::server::node::Config;
use support::Cluster;

use crate::cli::has;

#[test]
fn a_mistake_in_the_table_is_named_with_its_line() {
    let cluster = Cluster::prepare(1, |_| String::new());
    cluster.write("empty", "\n");
    std::fs::create_dir(cluster.folder().join("secrets")).unwrap();
    cluster.write("secrets/client", "a secret");
    let usual = [
        "issuer = 'https://login.example.com'",
        "client_id = 'quorate'",
        "roles = [{ group = 'staff', role = 'read' }]",
    ];
    for (line, expected) in [
        ("issuer = 'http://login.example.com'", "only loopback"),
        (
            "issuer = 'https://login.example.com/.well-known/x'",
            "leave out",
        ),
        ("client_id = ''", "it is empty"),
        ("client_secret = 'text'", "client_secret_file"),
        ("client_secret_file = 'absent'", "No such file"),
        ("client_secret_file = 'empty'", "it is empty"),
        (
            "client_secret_file = 'secrets/client'",
            "any job could read",
        ),
        ("ca_file = 'empty'", "no PEM certificate"),
        ("session = '8d'", "from 1s to 7d"),
        ("roles = []", "takes 1 to"),
        (
            "roles = [{ group = 'a', role = 'worker' }]",
            "needs a token",
        ),
        (
            "roles = [{ group = 'a', role = 'owner' }]",
            "unknown variant",
        ),
        (
            "roles = [{ group = 'a', role = 'admin', namespce = 'b' }]",
            "namespce",
        ),
        (
            "roles = [{ group = 'a', role = 'admin', namespace = '' }]",
            "namespace",
        ),
        ("group_claim = 'teams'", "oidc.groups_claim"),
        ("slots = 4", "move this above [oidc]"),
    ] {
        let key = line.split('=').next().unwrap();
        let others = usual.into_iter().filter(|other| !other.starts_with(key));
        cluster.configure(
            0,
            &format!("[oidc]\n{}\n{line}", Vec::from_iter(others).join("\n")),
        );
        let last = std::fs::read_to_string(&cluster[0].config)
            .unwrap()
            .lines()
            .count();
        let error = Config::load(&cluster[0].config).err().expect(line);
        has(
            &error.to_string(),
            &[&format!("n1.toml:{last}: oidc."), expected],
        );
    }
}
