//! Secrets: reading them, handing them to attempts, and keeping them out of the output.

use std::fs;
use std::os::unix::fs::symlink;

use super::server::{Server, reply};
use super::*;

impl TestWorker {
    pub(super) fn secret(&self, name: &str, content: impl AsRef<[u8]>) {
        let folder = self.dir.path().join("secrets");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(name), content).unwrap();
    }
}

fn reference(name: &str) -> Value {
    Value::Secret(name.into())
}

fn with_key(secret: &str, script: &str) -> Action {
    Action::Process(Process {
        env: [("KEY".into(), reference(secret))].into(),
        ..process(script)
    })
}

fn with_header(header: &str, secret: &str, url: String) -> Action {
    Action::Http(Http {
        headers: [(header.into(), reference(secret))].into(),
        ..call("POST", url)
    })
}

#[test]
fn a_file_is_read_as_people_and_kubernetes_save_it() {
    let dir = tempfile::tempdir().unwrap();
    let secrets = Secrets::new(dir.path().into());
    fs::create_dir(dir.path().join("..data")).unwrap();
    symlink("..data/key", dir.path().join("key")).unwrap();
    let longest = "x".repeat(limits::SECRET_BYTES);
    for (saved, value) in [
        ("a b", "a b"),
        ("a b\n", "a b"),
        ("\u{feff}a b\r\n", "a b"),
        (" a\nb \n\n", " a\nb \n"),
        (&longest, &longest),
    ] {
        fs::write(dir.path().join("..data/key"), saved).unwrap();
        assert_eq!(secrets.read("key").unwrap(), value);
    }
}

#[test]
fn only_a_small_text_file_directly_in_the_folder_is_a_secret() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("secrets");
    fs::create_dir_all(folder.join("inner")).unwrap();
    let outside = dir.path().join("outside");
    for path in [&outside, &folder.join(".hidden"), &folder.join("inner/key")] {
        fs::write(path, "sesame").unwrap();
    }
    fs::write(folder.join("large"), "x".repeat(limits::SECRET_BYTES + 1)).unwrap();
    fs::write(folder.join("binary"), b"sesame\xff").unwrap();
    nix::unistd::mkfifo(&folder.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for (name, cause) in [
        ("../outside", "not a plain file name"),
        (outside.to_str().unwrap(), "not a plain file name"),
        ("inner/key", "not a plain file name"),
        (".hidden", "not a plain file name"),
        ("", "not a plain file name"),
        ("absent", "no such file"),
        ("inner", "not a regular file"),
        ("pipe", "not a regular file"),
        ("large", "more than 65536 bytes"),
        ("binary", "not UTF-8"),
    ] {
        let error = Secrets::new(folder.clone()).read(name).unwrap_err();
        let error = error.to_string();
        assert!(
            error.contains(cause) && !error.contains("sesame"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn each_attempt_gets_the_value_that_the_file_has_then() {
    let mut worker = TestWorker::new().await;
    for (value, upper) in [("first\n", "FIRST"), ("second", "SECOND")] {
        worker.secret("key", value);
        let action = with_key("key", "printf %s \"$KEY\" | tr a-z A-Z");
        assert_eq!(&*worker.run(action).await.tail, upper);
    }
}

#[tokio::test]
async fn a_secret_that_cannot_be_used_fails_the_attempt_before_it_starts() {
    let (mut worker, server) = (
        TestWorker::new().await,
        Server::plain(|_| reply(200, "", "")).await,
    );
    worker.secret("lines", "sesame\nsesame");
    worker.secret("nul", "sesame\0");
    worker.secret("large", "x".repeat(limits::SECRET_BYTES));
    let (began, folder) = (
        worker.dir.path().join("began"),
        worker.dir.path().join("secrets"),
    );
    let script = format!("touch {}", began.display());
    let missing = format!(
        "the secret \"absent\" in {}: there is no such file",
        folder.display()
    );
    let too_much = Action::Process(Process {
        env: (0..5)
            .map(|n| (format!("K{n}"), reference("large")))
            .collect(),
        ..process(&script)
    });
    for (action, cause) in [
        (with_key("absent", &script), missing.as_str()),
        (with_header("X-Key", "absent", server.url("/")), &missing),
        (with_key("nul", &script), "\"nul\" contains a NUL"),
        (
            with_header("X-Key", "lines", server.url("/")),
            "\"lines\" has a character",
        ),
        (too_much, "262144 bytes in all"),
    ] {
        let Outcome { verdict, tail, .. } = worker.run(action).await;
        assert_eq!(verdict, ERROR);
        assert!(tail.contains("not started on worker w1"), "{tail}");
        assert!(tail.contains(cause) && !tail.contains("sesame"), "{tail}");
    }
    assert!(!began.exists() && server.take().is_empty());
}

#[tokio::test]
async fn an_attempt_that_is_ended_while_its_secrets_are_read_never_begins() {
    let mut worker = TestWorker::new().await;
    worker.secret("key", "sesame");
    worker.start(grant(1, with_key("key", "sleep 600")));
    worker.actions.end(ticket(1), clock::now());
    assert_eq!(worker.finished(1).await, [(ticket(1), None)]);
}

#[tokio::test]
async fn a_value_is_masked_in_the_tail_and_the_log_though_it_comes_in_pieces() {
    let mut worker = TestWorker::new().await;
    worker.secret("key", "sesame");
    let gate = worker.dir.path().join("gate");
    let script = format!(
        "printf 'open ses'; until [ -e {} ]; do sleep 0.02; done; echo ame
         yes $KEY | head -n 50000; printf ses",
        gate.display()
    );
    worker.start(grant(1, with_key("key", &script)));
    let outputs = worker.outputs.clone();
    let log = async || Some(String::from_utf8(outputs.read(Fence(1), 0).await?.bytes).unwrap());
    let opening = async {
        let so_far = until("it writes", async || {
            log().await.filter(|log| !log.is_empty())
        });
        assert_eq!(so_far.await, "open ");
        fs::write(&gate, "").unwrap();
    };
    let (outcome, ()) = tokio::join!(worker.outcome(), opening);
    let expected = format!("open {}ses", "***\n".repeat(50_001));
    assert!(log().await.unwrap() == expected);
    assert_eq!(
        *outcome.tail,
        expected[expected.len() - limits::TAIL_BYTES..]
    );
    assert_eq!(outcome.output_bytes, expected.len() as u64);
}

#[tokio::test]
async fn a_value_is_masked_in_a_response_and_in_an_error() {
    let mut worker = TestWorker::new().await;
    worker.secret("billing", "Bearer ses\"ame\n");
    let body = r#"Bearer ses"ame, ses"ame, {"token": "ses\"ame"}"#;
    let server = Server::plain(move |_| reply(401, "", body)).await;
    let action = with_header("Authorization", "billing", server.url("/"));
    assert_eq!(
        &*worker.run(action).await.tail,
        r#"***, ***, {"token": "***"}"#
    );
    assert!(server.take()[0].contains("Authorization: Bearer ses\"ame\n"));

    worker.secret("key", "sesame");
    let server = Server::plain(|_| reply(302, "Location: /sign-in/sesame\r\n", "")).await;
    let tail = worker
        .run(with_header("X-Key", "key", server.url("/")))
        .await
        .tail;
    assert!(tail.contains("/sign-in/*** not followed"), "{tail}");
}

#[tokio::test]
async fn a_secret_header_follows_a_redirect_only_within_its_origin() {
    let (mut worker, other) = (
        TestWorker::new().await,
        Server::plain(|_| reply(200, "", "")).await,
    );
    worker.secret("key", "sesame");
    let away = format!("Location: {}\r\n", other.url("/"));
    let own = Server::plain(move |request| match request.starts_with("POST /first") {
        true => reply(307, "Location: /second\r\n", ""),
        false => reply(307, &away, ""),
    });
    let own = own.await;
    for header in ["Authorization", "X-Key", "Content-Type"] {
        worker
            .run_many(1, with_header(header, "key", own.url("/first")))
            .await;
        let carried = |server: &Server| {
            Vec::from_iter(
                server
                    .take()
                    .iter()
                    .map(|request| request.contains("sesame")),
            )
        };
        assert_eq!(carried(&own), [true, true], "{header}");
        assert_eq!(carried(&other), [false], "{header}");
    }
}
