//! The shapes of the calls, who may make them, and what a job may say.

use support::{Cluster, json, millis};

use crate::xxl::executor::{Executor, Version, call};
use crate::xxl::{Admin, TOKEN, attempt, job, verdict};

#[test]
fn executors_of_each_version_register_run_report_and_show_their_logs() {
    let admin = Admin::start(1);
    admin.apply(&(job("good", "ok", "") + &job("bad", "fail", "")));
    for version in [
        Version::V2_2,
        Version::V2_4,
        Version::V3_3,
        Version::V3_4,
        Version::V3_5,
    ] {
        let executor = Executor::start("app", version, admin.url(0));
        executor.register();
        let (good, bad) = (admin.run("good"), admin.run("bad"));
        assert_eq!(verdict(&good), ("succeeded", ""), "{version:?}");
        assert_eq!(verdict(&bad), ("failed", "error"), "{version:?}");
        assert_eq!(attempt(&bad)["output"], "结果 500");
        assert_eq!(attempt(&good)["worker"], executor.name());
        let workers = admin.cli(&["workers"]).ok();
        assert!(workers.contains("XXL-JOB handlers of app"), "{workers}");

        let sent = executor.await_run(1);
        let log = admin.cli(&["logs", good["id"].as_str().unwrap()]).ok();
        assert_eq!(log, format!("first\nline\n第二行 of {}\n", sent["logId"]));
        for spelling in ["logDateTim", "logDateTime"] {
            assert_eq!(executor.got("log")[0][spelling], sent["logDateTime"]);
        }
        assert_eq!(executor.got("run").len(), 2);
        executor.tell("registryRemove");
    }
}

#[test]
fn a_run_carries_the_job_as_executors_expect_it() {
    let admin = Admin::start(1);
    let executor = admin.executor("app");
    let bean = "[[job]]\nname = 'bean'\nhandler = { group = 'app', name = 'ok', param = '甲' }\n\
        xxl = { id = 42 }\ntimeout = '90500ms'\n";
    let glue = |source: &str| {
        format!(
            "[[job]]\nname = 'glue'\nhandler = {{ group = 'app' }}\nxxl = {{ glue = 'shell', source = {source:?} }}\n"
        )
    };
    admin.apply(&(glue("echo 1\n") + bean));
    let run = admin.run("bean");
    let fence = attempt(&run)["fence"].as_u64().unwrap();
    assert_eq!(
        executor.await_run(1),
        json!({
            "jobId": 42, "executorHandler": "ok", "executorParams": "甲",
            "executorBlockStrategy": "SERIAL_EXECUTION", "executorTimeout": 91,
            "logId": 1_000_000_000_000_000 + fence,
            "logDateTime": millis(run["scheduled_at"].as_str().unwrap()),
            "glueType": "BEAN", "glueSource": "", "glueUpdatetime": 0,
            "broadcastIndex": 0, "broadcastTotal": 1,
        })
    );
    admin
        .cli(&["trigger", "bean", "--payload", "乙", "--wait"])
        .ok();
    assert_eq!(executor.await_run(2)["executorParams"], "乙");

    let sent = ["echo 1\n", "echo 1\n", "echo 2\n"].map(|source| {
        admin.apply(&glue(source));
        admin.run("glue");
        let sent = executor.got("run").pop().unwrap();
        assert_eq!(
            (&sent["glueType"], &sent["glueSource"]),
            (&json!("GLUE_SHELL"), &json!(source))
        );
        assert_eq!(sent["jobId"], 2_000_000_002);
        sent["glueUpdatetime"].clone()
    });
    assert!(sent[0] == sent[1] && sent[1] != sent[2], "{sent:?}");
}

#[test]
fn a_refused_run_fails_with_the_executors_words() {
    let admin = Admin::start(1);
    let _executor = admin.executor("app");
    admin.apply(&job("j", "unknown", ""));
    let run = admin.run("j");
    assert_eq!(verdict(&run), ("failed", "error"));
    assert_eq!(
        attempt(&run)["output"],
        "the executor refused the run: no such handler"
    );
}

#[test]
fn a_cancel_and_a_timeout_kill_the_job() {
    let admin = Admin::start(1);
    let executor = admin.executor("app");
    admin.apply(
        &(job("a", "wait", "xxl = { id = 1 }")
            + &job("b", "wait", "xxl = { id = 2 }\ntimeout = '1s'")),
    );
    let id = admin.trigger("a");
    executor.await_run(1);
    admin.cli(&["cancel", &id]).ok();
    assert_eq!(verdict(&admin.ended(&id)), ("cancelled", "by_hand"));
    assert_eq!(verdict(&admin.run("b")), ("failed", "timeout"));
    assert_eq!(
        executor.got("kill"),
        [json!({ "jobId": 1 }), json!({ "jobId": 2 })]
    );
}

#[test]
fn the_token_opens_only_what_an_executor_does() {
    let admin = Admin::start(1);
    let url = |path: &str| admin.url(0) + path;
    let registration =
        json!({ "registryGroup": "EXECUTOR", "registryKey": "app", "registryValue": admin.url(0) });
    for token in ["", "default_token", admin.token()] {
        for path in ["/api/registry", "/xxl-job-admin/api/registry"] {
            let refusal = json!({ "code": 500, "msg": "the access token is wrong" });
            assert_eq!(call(&url(path), token, &registration), refusal);
        }
    }
    assert_eq!(admin[0].list("/v1/workers").len(), 1);
    for path in ["/xxl-job-admin/joblog/pageList", "/api/addJob", "/v1/jobs"] {
        let answer = call(&url(path), TOKEN, &json!({}));
        assert!(
            answer["msg"]
                .as_str()
                .unwrap()
                .contains("only what executors call")
        );
    }
    let bearer = format!("Bearer {TOKEN}");
    let answer = admin[0].call("GET", "/v1/jobs", &[("Authorization", &bearer)], None);
    assert_eq!(answer.status, 401);
    assert_eq!(call(&url("/api/callback"), TOKEN, &json!({}))["code"], 500);

    admin.apply("[[job]]\nname = 'own'\nshell = 'sleep 600'");
    let id = admin.trigger("own");
    let run = || admin[0].get(&format!("/v1/runs/{id}")).ok();
    let fence = support::eventually("it starts", || attempt(&run())["fence"].as_u64());
    let forged = json!([{ "logId": 1_000_000_000_000_000 + fence, "handleCode": 200 }]);
    assert_eq!(call(&url("/api/callback"), TOKEN, &forged)["code"], 200);
    assert_eq!(run()["state"], "running");
}

#[test]
fn only_an_admin_defines_glue_or_addresses() {
    let admin = Admin::start(1);
    let token = admin[0]
        .post("/v1/tokens", json!({ "name": "t", "role": "app" }))
        .ok();
    let bearer = format!("Bearer {}", token["token"].as_str().unwrap());
    let put = |name: &str, xxl| {
        let body = json!({ "handler": { "group": "app", "name": name }, "xxl": xxl });
        admin[0]
            .call(
                "PUT",
                "/v1/jobs/j",
                &[("Authorization", &bearer)],
                Some(&body),
            )
            .status
    };
    assert_eq!(put("", json!({ "glue": "shell", "source": "id" })), 403);
    assert_eq!(put("ok", json!({ "addresses": [admin.url(0)] })), 403);
    assert_eq!(
        put("ok", json!({ "id": 1, "route": "LEAST_RECENTLY_USED" })),
        201
    );
}

#[test]
fn what_an_executor_would_ignore_is_refused() {
    for (lines, complaint) in [
        (
            "xxl = { route = 'first' }\nplacement = 'hash'",
            "xxl.route: cannot be set",
        ),
        ("xxl = {}\nper_worker = 2", "per_worker: must be 1"),
        (
            "xxl = {}\nselector = { a = 'b' }",
            "executors have no labels",
        ),
        (
            "xxl = { id = 2000000001 }",
            "xxl.id: 2000000001 is not from 1",
        ),
        ("xxl = { glue = 'shell' }", "needs `source`"),
        (
            "xxl = { glue = 'shell', source = 'id' }",
            "handler.name: cannot be set",
        ),
        ("xxl = { addresses = ['10.0.0.7:9999'] }", "must be a URL"),
        (
            "paused = true\nstart_paused = true",
            "start_paused: cannot be set",
        ),
    ] {
        let error = quorate_api::document::JobFile::parse(&job("j", "ok", lines), "f").unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

/// The file is only read: no node listens off loopback.
#[test]
fn a_weak_token_is_refused_off_loopback() {
    let cluster = Cluster::prepare(1, |_| String::new());
    let load = |lines: &str, token: &str| {
        cluster.configure(0, &format!("[xxl]\n{lines}"));
        cluster.write("t", token);
        let config = quorate::server::node::Config::load(&cluster[0].config);
        config.map(drop).map_err(|error| error.to_string())
    };
    for token in ["", "\n", "default_token\n", "Default_Token"] {
        let refusal = load("listen = '0.0.0.0:8080'\ntoken_file = 't'", token).unwrap_err();
        assert!(
            refusal.contains("n1.toml:10: xxl.token_file") && refusal.contains("well-known"),
            "{refusal}"
        );
        assert_eq!(
            load("listen = '127.0.0.1:8080'\ntoken_file = 't'", token),
            Ok(())
        );
    }
    assert_eq!(
        load("listen = '0.0.0.0:8080'\ntoken_file = 't'", TOKEN),
        Ok(())
    );
    for (lines, complaint) in [
        ("listen = '0.0.0.0:8080'", "xxl.token_file is missing"),
        ("lissen = 'a:1'", "did you mean \"xxl.listen\""),
        ("slots = 4", "move this above [xxl]"),
    ] {
        let refusal = load(lines, TOKEN).unwrap_err();
        assert!(refusal.contains(complaint), "{refusal}");
    }
}

#[test]
fn only_so_many_executors_may_register() {
    let mut admin = Admin::start(1);
    let listen = admin.ports[0].address();
    let lines = format!("[xxl]\nlisten = '{listen}'\ntoken_file = 'xxl.token'\nmax_executors = 2");
    admin.configure(0, &lines);
    admin.kill_all();
    admin.start_all();
    let (first, second) = (admin.executor("app"), admin.executor("app"));
    let third = Executor::start("other", Version::V2_4, admin.url(0));
    let refused = || {
        let body = json!({ "registryGroup": "EXECUTOR", "registryKey": "other", "registryValue": third.address() });
        let answer = call(&(admin.url(0) + "/api/registry"), TOKEN, &body);
        assert_eq!(answer["code"], 500);
        assert!(
            answer["msg"].to_string().contains("limit of 2 executors"),
            "{answer}"
        );
    };
    refused();
    first.register();
    second.tell("registryRemove");
    refused();
    support::eventually("one that is gone makes room", || {
        let forget = admin.cli(&["workers", "forget", &second.name()]);
        forget.output().status.success()
    });
    third.register();
    admin.wait_until(&third, "up");
}
