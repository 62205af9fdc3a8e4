//! What an HTTP call takes from its variables and inputs, and what it gives as its result.

use quorate_api::attempt::PLACEHOLDERS;

use super::server::{Reply, Server, reply};
use super::*;

fn ok(_: &str) -> Reply {
    reply(200, "", "ok")
}

fn with_body(server: &Server, body: &str) -> Action {
    Action::Http(Http {
        body: Some(body.into()),
        ..call("POST", server.url("/"))
    })
}

#[tokio::test]
async fn placeholders_are_escaped_for_their_place_and_secrets_are_left_alone() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(ok).await);
    let secrets = worker.dir.path().join("secrets");
    std::fs::create_dir(&secrets).unwrap();
    std::fs::write(secrets.join("key"), "${QUORATE_RUN}").unwrap();
    let headers = [
        ("X-Shop".into(), "${QUORATE_SHARD_PARAM}".into()),
        ("X-Key".into(), Value::Secret("key".into())),
        ("Quorate-Date".into(), "own".into()),
    ];
    let body = r#"{"shop": "${QUORATE_SHARD_PARAM}", "of": ${QUORATE_SHARDS}, "in": ${QUORATE_INPUTS}, "x": "${X}"}"#;
    let path = "/${QUORATE_DATE}/${QUORATE_SHARD_PARAM}?at=${QUORATE_LOCAL_TIME}";
    let action = Action::Http(Http {
        headers: headers.into(),
        body: Some(body.into()),
        ..call("POST", server.url(path))
    });
    worker.answer_inputs([Ok(Ok(r#"{"a":["${QUORATE_RUN}"]}"#.into()))]);
    worker.start(Grant {
        param: Some("a/\"b\"\n".into()),
        ..child(1, action)
    });
    worker.succeeded(1).await;
    let request = server.take().remove(0);
    for line in [
        "POST /2027-01-30/a%2F%22b%22%0A?at=2027-01-30T20%3A00%3A00-05%3A00 HTTP/1.1",
        "X-Shop: a/\"b\"%0A",
        "X-Key: ${QUORATE_RUN}",
        "Quorate-Date: own",
        "Content-Type: application/json",
        r#"{"shop": "a/\"b\"\n", "of": 3, "in": {"a":["${QUORATE_RUN}"]}, "x": "${X}"}"#,
    ] {
        assert!(
            request.lines().any(|each| each == line),
            "{line}\n{request}"
        );
    }
}

#[tokio::test]
async fn each_variable_of_a_command_has_the_same_value_as_a_placeholder() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(ok).await);
    let full = |action| Grant {
        param: Some("east".into()),
        timer: Some(("order-7".into(), 5)),
        ..grant(1, action)
    };
    worker.start(full(shell("env | grep ^QUORATE_")));
    let environment = worker.outcome().await.tail;
    let is_text = |line: &&str| !line.contains("/quorate-files-");
    let lines = Vec::from_iter(environment.lines().filter(is_text));
    // A command has its inputs in a file, and no callback.
    assert_eq!(lines.len() + 2, PLACEHOLDERS.len());
    let names = lines.iter().map(|line| line.split_once('=').unwrap().0);
    let template = String::from_iter(names.map(|name| format!("{name}=${{{name}}}\n")));
    worker.start(full(with_body(&server, &template)));
    worker.succeeded(1).await;
    assert!(server.take()[0].ends_with(&format!("\n\n{}\n", lines.join("\n"))));
}

#[tokio::test]
async fn a_call_waits_for_inputs_only_if_it_sends_them() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(ok).await);
    worker.start(child(1, with_body(&server, "plain")));
    worker.start(Grant {
        payload: Some("${QUORATE_RUN}".into()),
        ..child(2, with_body(&server, "${QUORATE_INPUTS}"))
    });
    worker.start(grant(3, with_body(&server, "${QUORATE_INPUTS}")));
    worker.succeeded(3).await;
    let requests = server.take();
    let mut bodies = Vec::from_iter(requests.iter().filter_map(|each| each.lines().last()));
    bodies.sort();
    assert_eq!(bodies, ["${QUORATE_RUN}", "plain", "{}"]);
}

#[tokio::test]
async fn inputs_that_do_not_fit_in_a_url_fail_the_call_before_it_is_sent() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(ok).await);
    worker.answer_inputs([Ok(Ok("1".repeat(limits::FILLED_HEAD_BYTES + 1)))]);
    worker.start(child(1, post(server.url("/?in=${QUORATE_INPUTS}"))));
    let outcome = worker.outcome().await;
    assert_eq!(outcome.verdict, ERROR);
    assert!(
        outcome
            .tail
            .contains("with ${QUORATE_INPUTS}, placeholders add more")
    );
    assert!(server.take().is_empty());
}

#[tokio::test]
async fn a_whole_2xx_body_is_the_result_of_a_job_that_asks_for_it() {
    let server = Server::plain(|request| match request.split(' ').nth(1).unwrap() {
        "/json" => reply(200, "", " [1]\n"),
        "/empty" => reply(204, "", ""),
        "/refused" => reply(500, "", "[1]"),
        "/large" => reply(200, "", &"1".repeat(2 * limits::RESULT_BYTES)),
        "/broken" => Reply {
            text: "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n12".into(),
            close: true,
            ..Reply::default()
        },
        _ => ok(request),
    });
    let (mut worker, server) = (TestWorker::new().await, server.await);
    for (path, verdict, result, cause) in [
        ("/json", Verdict::Succeeded, Some("[1]"), ""),
        ("/empty", Verdict::Succeeded, None, ""),
        ("/refused", Verdict::Failed(Reason::HttpStatus), None, ""),
        ("/text", BAD_RESULT, None, "is not JSON"),
        ("/large", BAD_RESULT, None, "too large"),
        ("/broken", BAD_RESULT, None, "broke off"),
    ] {
        let action = Action::Http(Http {
            result: true,
            ..call("POST", server.url(path))
        });
        let outcome = worker.run(action).await;
        assert_eq!(
            (outcome.verdict, outcome.result.as_deref()),
            (verdict, result)
        );
        assert!(outcome.tail.contains(cause), "{path}: {}", outcome.tail);
    }
    assert_eq!(worker.run(post(server.url("/json"))).await.result, None);
}
