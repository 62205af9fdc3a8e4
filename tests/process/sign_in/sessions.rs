//! What a person's session may do, and what ends it.

use support::{Cluster, json};

use super::{
    ROLES, acts, approve, call, call_with, company, oidc_table, post_openly, refused, sign_in,
    start, token_of,
};

#[test]
fn any_node_finishes_a_sign_in_accepts_its_session_and_ends_it() {
    let (mut cluster, provider) = company(3);
    let approved = approve(&provider, start(&cluster[0]));
    cluster[0].kill();
    cluster.leader();
    let token = token_of(post_openly(&cluster[1], "finish", approved));
    let other = token_of(sign_in(&cluster[2], &provider, json!({})));
    cluster.start_all();
    let job = json!({"shell": ":"});
    call_with(&cluster[0], &token, "PUT /v1/jobs/backup", Some(&job)).ok();
    call(&cluster[2], &token, "DELETE /v1/session").ok();
    for node in cluster.nodes() {
        assert_eq!(call(node, &token, "GET /v1/jobs").status, 401);
        assert_eq!(
            call(node, &other, "GET /v1/me").ok()["name"],
            "one@example.com"
        );
    }
    let expected = [
        "signed_in one@example.com",
        "signed_in one@example.com",
        "created backup",
        "signed_out one@example.com",
    ];
    assert_eq!(acts(cluster.any(), "one@example.com"), expected);
}

#[test]
fn a_role_holds_only_in_its_own_namespace() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    let job = json!({"shell": ":", "env": {"KEY": "private"}});
    for namespace in ["default", "billing", "shop"] {
        node.put(&format!("/v1/jobs/work?namespace={namespace}"), job.clone())
            .ok();
    }
    let token_in = |groups: &[&str]| token_of(sign_in(node, &provider, json!({"groups": groups})));
    let (wide, narrow) = (
        token_in(&["shop", "billing", "staff"]),
        token_in(&["shop", "billing"]),
    );
    for (line, statuses) in [
        ("GET /v1/jobs/work?namespace=default", [200, 403]),
        ("POST /v1/jobs/work/pause?namespace=default", [403, 403]),
        ("POST /v1/jobs/work/pause?namespace=billing", [200, 200]),
        ("POST /v1/jobs/work/pause", [403, 200]),
        ("DELETE /v1/jobs/work?namespace=billing", [403, 403]),
        ("GET /v1/tokens", [403, 403]),
        ("GET /v1/tokens?namespace=shop", [403, 403]),
        ("POST /v1/worker/poll?namespace=shop", [403, 403]),
    ] {
        let found = [&wide, &narrow].map(|token| call(node, token, line).status);
        assert_eq!(found, statuses, "{line}");
    }
    for (line, is_advised) in [
        ("POST /v1/jobs/work/pause", true),
        ("DELETE /v1/jobs/work?namespace=billing", false),
        ("GET /v1/tokens", false),
    ] {
        let refusal = call(node, &wide, line).text;
        assert_eq!(refusal.contains("name a namespace"), is_advised, "{line}");
    }
    let listed = |token| call(node, token, "GET /v1/jobs?namespace=*").ok()["items"].take();
    let counts = [&wide, &narrow].map(|token| listed(token).as_array().unwrap().len());
    assert_eq!(counts, [3, 1]);
    for (namespace, value) in [("shop", "private"), ("billing", "**hidden**")] {
        let job = call(
            node,
            &wide,
            &format!("GET /v1/jobs/work?namespace={namespace}"),
        )
        .ok();
        assert_eq!(job["env"]["KEY"], value);
    }
    let foreign = json!([{"name": "work", "namespace": "billing", "shell": "true"}]);
    let put = call_with(node, &wide, "POST /v1/jobs?namespace=shop", Some(&foreign));
    assert_eq!(put.status, 403, "{}", put.text);
    let run = node.post("/v1/jobs/work/trigger", json!({})).ok();
    let rerun = format!(
        "POST /v1/runs/{}/rerun?namespace=shop",
        run["id"].as_str().unwrap()
    );
    assert_eq!(call(node, &wide, &rerun).status, 404);
}

#[test]
fn someone_who_is_both_app_and_operator_may_do_what_either_may() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    for (groups, expected) in [
        (&["developers"][..], [403, 403, 200, 200]),
        (&["developers", "billing"], [200, 403, 200, 200]),
        (&["developers", "on-call"], [200, 200, 200, 200]),
        (&["billing-developers", "on-call"], [200, 200, 200, 403]),
        (&["billing-developers", "billing"], [200, 403, 200, 403]),
    ] {
        let token = token_of(sign_in(node, &provider, json!({"groups": groups})));
        let jobs = json!([{"name": "work", "handler": {"group": "team", "name": "work"}}]);
        let statuses = [
            ("POST /v1/pause?namespace=billing", None),
            ("POST /v1/pause?namespace=*", None),
            ("POST /v1/jobs?namespace=billing", Some(&jobs)),
            ("POST /v1/jobs?namespace=shop", Some(&jobs)),
        ]
        .map(|(line, body)| call_with(node, &token, line, body).status);
        assert_eq!(statuses, expected, "{groups:?}");
        let me = call(node, &token, "GET /v1/me").ok();
        if groups == ["developers", "on-call"] || groups == ["developers"] {
            assert_eq!(me["may_maintain"], expected[1] == 200, "{groups:?}");
        }
    }
}

#[test]
fn a_list_of_all_namespaces_keeps_to_the_one_that_was_chosen() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    for namespace in ["billing", "shop"] {
        let path = format!("/v1/jobs/work?namespace={namespace}");
        node.put(&path, json!({"shell": ":"})).ok();
    }
    let groups = json!({"groups": ["billing", "shop"]});
    let token = token_of(sign_in(node, &provider, groups));
    let chosen = call(node, &token, "POST /v1/session?namespace=shop");
    let line = chosen.headers["set-cookie"].to_str().unwrap();
    let cookie = [("Cookie", line.split(';').next().unwrap())];
    let url = format!("{}/v1/jobs?namespace=*", node.url);
    let listed = support::call("GET", &url, &cookie, None).ok();
    assert_eq!(listed["items"][0]["namespace"], "shop");
}

#[test]
fn a_persons_timers_are_in_the_audit_log_and_a_programs_are_not() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    node.put("/v1/jobs/remind", json!({"shell": ":"})).ok();
    let person = token_of(sign_in(node, &provider, json!({})));
    for token in [&person, cluster.token()] {
        let (one, many) = (json!({"in": "1h"}), json!([{"key": "b", "in": "1h"}]));
        call_with(node, token, "PUT /v1/jobs/remind/timers/a", Some(&one)).ok();
        call_with(node, token, "POST /v1/jobs/remind/timers", Some(&many)).ok();
        call(node, token, "DELETE /v1/jobs/remind/timers/a").ok();
    }
    let expected = [
        "signed_in one@example.com",
        "timers_set remind",
        "timers_set remind",
        "timers_cancelled remind",
    ];
    assert_eq!(acts(node, "one@example.com"), expected);
    assert_eq!(acts(node, "admin"), ["created remind"]);
}

#[test]
fn a_cookie_writes_only_from_its_own_page_and_is_never_renewed() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    provider.set().claims = json!({"groups": ["staff", "billing"]});
    let approved = approve(
        &provider,
        post_openly(node, "start", json!({"client": "console"})),
    );
    let own_page = [("Origin", &*node.url), ("Quorate-Console", "1")];
    let url = |path: &str| format!("{}/v1/{path}", node.url);
    let signed_in = support::call("POST", &url("oidc/finish"), &own_page, Some(&approved));
    assert!(signed_in.json.get("token").is_none());
    let cookie_of = |response: &support::Response| {
        let line = response.headers["set-cookie"].to_str().unwrap();
        line.split(';').next().unwrap().to_owned()
    };
    let (first, choose) = (cookie_of(&signed_in), url("session?namespace=billing"));
    let foreign = support::call("POST", &choose, &[("Cookie", &first)], None);
    refused(foreign, 403, "the console's own page");
    let headers = [&own_page[..], &[("Cookie", &first)]].concat();
    let second = cookie_of(&support::call("POST", &choose, &headers, None));
    let me = |cookie: &str| support::call("GET", &url("me"), &[("Cookie", cookie)], None);
    let moved = me(&second).ok();
    assert_eq!(
        [&moved["role"], &moved["namespace"]],
        ["operator", "billing"]
    );
    assert_eq!(moved["expires_at"], signed_in.json["expires_at"]);
    support::call("DELETE", &url("session"), &headers, None).ok();
    assert_eq!(me(&second).status, 401);
}

#[test]
fn a_person_cannot_pass_for_a_token() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    node.post("/v1/tokens", json!({"name": "deploy", "role": "app"}))
        .ok();
    for name in ["admin", "deploy"] {
        let claims = json!({"email": null, "preferred_username": name});
        assert_eq!(
            sign_in(node, &provider, claims).ok()["name"],
            format!("oidc/{name}")
        );
    }
}

#[test]
fn sessions_follow_the_node_file() {
    let (mut cluster, provider) = company(1);
    let tokens = ["platform", "staff"]
        .map(|group| token_of(sign_in(cluster.any(), &provider, json!({"groups": group}))));
    let roles_after = |cluster: &mut Cluster, lines: &str| {
        cluster.configure(0, lines);
        cluster[0].restart();
        cluster.wait_ready();
        let role = |token: &String| call(cluster.any(), token, "GET /v1/me").json["role"].take();
        json!(tokens.each_ref().map(role))
    };
    let lesser = "session = '1h'\nroles = [{ group = 'platform', role = 'operator' }]";
    let roles = roles_after(&mut cluster, &oidc_table(&provider.issuer, lesser));
    assert_eq!(roles, json!(["operator", null]));
    let signed_in = sign_in(cluster.any(), &provider, json!({})).ok();
    let left = support::millis(signed_in["expires_at"].as_str().unwrap()) - support::now();
    assert!((3_500_000..=3_600_000).contains(&left), "{left}");
    cluster.write("oidc.secret", "a new one");
    let roles = roles_after(&mut cluster, &oidc_table(&provider.issuer, ROLES));
    assert_eq!(roles, json!([null, null]));
}
