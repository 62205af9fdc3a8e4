//! Every key of the node file. Error messages and `docs/reference/node-file.md` are made from this list.

pub struct NodeKey {
    /// A key of a table has the table's name and a dot in front.
    pub name: &'static str,
    /// A value to show when the file's is missing or of the wrong type.
    pub example: &'static str,
    /// For the manual, in Markdown, as is `meaning`. It is empty if the key has no default.
    pub default: &'static str,
    pub meaning: &'static str,
}

pub const KEYS: &[NodeKey] = &[
    NodeKey {
        name: "name",
        example: r#""n1""#,
        default: "required",
        meaning: "The name of the node and of its worker: letters, digits, `-`, `_` and `.`.",
    },
    NodeKey {
        name: "data_dir",
        example: r#""data/n1""#,
        default: "required",
        meaning: "The folder for the log, snapshots, timers, history and output. Only one process can have it open.",
    },
    NodeKey {
        name: "api",
        example: r#""127.0.0.1:7701""#,
        default: "required",
        meaning: "The `host:port` at which clients reach the HTTP API.",
    },
    NodeKey {
        name: "api_bind",
        example: r#""0.0.0.0:7701""#,
        default: "`api`",
        meaning: "Where the API listens.",
    },
    NodeKey {
        name: "raft",
        example: r#""127.0.0.1:7801""#,
        default: "required",
        meaning: "The `host:port` at which the other nodes reach this one. They look the name up each time they connect.",
    },
    NodeKey {
        name: "raft_bind",
        example: r#""0.0.0.0:7801""#,
        default: "`raft`",
        meaning: "Where the node listens for the other nodes.",
    },
    NodeKey {
        name: "peers",
        example: r#"["10.0.0.1:7801", "10.0.0.2:7801", "10.0.0.3:7801"]"#,
        default: "",
        meaning: "The `raft` addresses of a new cluster's nodes, or of members to join through. Without it, the node is a cluster of one.",
    },
    NodeKey {
        name: "secret_file",
        example: r#""cluster.secret""#,
        default: "required",
        meaning: "A file with the same text on every node, of 32 characters or more. Whoever can read it is the admin.",
    },
    NodeKey {
        name: "secrets_dir",
        example: r#""secrets""#,
        default: r#"`"secrets"`"#,
        meaning: "The folder of the [secrets that jobs name](jobs.md#secrets), one file each. It must not hold `secret_file`, `tls_key` or `client_secret_file`.",
    },
    NodeKey {
        name: "shell",
        example: "true",
        default: "`false`",
        meaning: "Whether the node runs `shell` and `command` jobs. Every node runs `http` jobs.",
    },
    NodeKey {
        name: "timezone",
        example: r#""Asia/Shanghai""#,
        default: "the host's, or UTC",
        meaning: "The zone of jobs that name none. A new cluster's nodes must agree on it, and it cannot change later.",
    },
    NodeKey {
        name: "labels",
        example: r#"{ region = "east" }"#,
        default: "",
        meaning: "Labels for a job's `selector` to match.",
    },
    NodeKey {
        name: "slots",
        example: "64",
        default: "1024",
        meaning: "The most attempts that the node runs at once. Unless you set it, HTTP calls have [slots of their own](jobs.md#sharing-slots).",
    },
    NodeKey {
        name: "drain",
        example: r#""30s""#,
        default: "no limit",
        meaning: "How long a stopping node waits for its running attempts.",
    },
    NodeKey {
        name: "tls_cert",
        example: r#""api.crt""#,
        default: "",
        meaning: "The API's certificate, in PEM. It and `tls_key` are read again every ten minutes.",
    },
    NodeKey {
        name: "tls_key",
        example: r#""api.key""#,
        default: "",
        meaning: "The key of `tls_cert`, in PEM.",
    },
    NodeKey {
        name: "plain_http",
        example: "true",
        default: "`false`",
        meaning: "Serves plain HTTP even off loopback, for use behind a proxy.",
    },
    NodeKey {
        name: "console_url",
        example: r#""https://quorate.example.com""#,
        default: "the node's API",
        meaning: "Where people open the console, for the links in [alerts](../guides/alerts.md) and for single sign-on.",
    },
    NodeKey {
        name: "callback_url",
        example: r#""https://quorate.example.com""#,
        default: "the node's API",
        meaning: "Where services reach the cluster with their [callbacks](../guides/http.md#work-that-takes-hours).",
    },
    NodeKey {
        name: "snapshot_log_bytes",
        example: "67108864",
        default: "64 MiB, or the last snapshot's size if larger",
        meaning: "The most log between two snapshots. Less makes restarts quicker, and snapshots more frequent.",
    },
    NodeKey {
        name: "history_bytes",
        example: r#""10GiB""#,
        default: r#"`"10GiB"`"#,
        meaning: "The most disk for [finished runs and their output](../guides/history.md), in bytes or with a unit. At least 1 KiB.",
    },
    NodeKey {
        name: "xxl.listen",
        example: r#""0.0.0.0:8080""#,
        default: "required",
        meaning: "Where executors, and programs that call XXL-JOB's admin, reach the node.",
    },
    NodeKey {
        name: "xxl.token_file",
        example: r#""xxl.token""#,
        default: "required",
        meaning: "A file with the executors' access token.",
    },
    NodeKey {
        name: "xxl.max_executors",
        example: "2000",
        default: "2000",
        meaning: "The most executors that may register, up to 10,000.",
    },
    NodeKey {
        name: "xxl.groups",
        example: r#"{ 2 = "billing" }"#,
        default: "",
        meaning: "App names by their ids in XXL-JOB, for programs that call its admin with those ids.",
    },
    NodeKey {
        name: "oidc.issuer",
        example: r#""https://login.example.com""#,
        default: "required",
        meaning: "The issuer exactly as the provider spells it, with any last `/`. HTTPS, unless it is on loopback.",
    },
    NodeKey {
        name: "oidc.client_id",
        example: r#""quorate""#,
        default: "required",
        meaning: "The client's id. The ID token must have no other audience.",
    },
    NodeKey {
        name: "oidc.client_secret_file",
        example: r#""oidc.secret""#,
        default: "",
        meaning: "A file with the client's secret. Leave it out for a public client.",
    },
    NodeKey {
        name: "oidc.ca_file",
        example: r#""provider-ca.pem""#,
        default: "the system's CAs",
        meaning: "PEM certificates to trust for the provider.",
    },
    NodeKey {
        name: "oidc.scopes",
        example: r#"["email", "profile", "groups"]"#,
        default: "`email`, `profile`, and `groups` if the provider lists it",
        meaning: "The scopes to ask for. `openid` is always added.",
    },
    NodeKey {
        name: "oidc.groups_claim",
        example: r#""groups""#,
        default: r#"`"groups"`"#,
        meaning: r#"The claim that lists a person's groups. Dots lead into an object, as in `"realm_access.roles"`."#,
    },
    NodeKey {
        name: "oidc.name_claim",
        example: r#""email""#,
        default: "`email` unless it is marked unverified, or else `preferred_username`, or else `sub`",
        meaning: "The claim that names a person. Choose one that people cannot edit.",
    },
    NodeKey {
        name: "oidc.session",
        example: r#""12h""#,
        default: r#"`"12h"`"#,
        meaning: "How long a sign-in lasts, up to 7 days.",
    },
    NodeKey {
        name: "oidc.roles",
        example: r#"[{ group = "billing", role = "operator", namespace = "billing" }]"#,
        default: "required",
        meaning: "The role of each group: `read`, `operator`, `app` or `admin`. One without `namespace` holds in all namespaces.",
    },
];

pub(super) fn example(name: &str) -> Option<&'static str> {
    let key = KEYS.iter().find(|key| key.name == name)?;
    Some(key.example)
}
