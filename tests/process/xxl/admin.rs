//! The routes of XXL-JOB's admin that programs call.

use support::{Value, call_with_text, json};

use super::Admin;

const FORM: &str = "application/x-www-form-urlencoded";
const JOB: &str = "jobDesc=%E5%AF%B9%E8%B4%A6&author=ops&scheduleType=CRON&scheduleConf=0+0+2+*+*+%3F&\
    misfireStrategy=DO_NOTHING&executorRouteStrategy=FIRST&executorHandler=settle&executorParam=all&\
    executorBlockStrategy=SERIAL_EXECUTION&glueType=BEAN";

/// A program that has logged in.
struct Program {
    url: String,
    cookie: String,
}

impl Program {
    fn log_in(url: String, path: &str, token: &str) -> Program {
        let form = format!("userName=admin&password={token}");
        let answer = call_with_text(
            "POST",
            &format!("{url}{path}"),
            &[("Content-Type", FORM)],
            Some(form),
        );
        assert_eq!(answer.json["code"], 200, "{}", answer.text);
        let cookie = answer.headers["set-cookie"].to_str().unwrap();
        Program {
            cookie: cookie.split(';').next().unwrap().into(),
            url,
        }
    }

    fn send(&self, path: &str, kind: &str, body: &str) -> Value {
        let headers = [("Content-Type", kind), ("Cookie", &self.cookie)];
        call_with_text(
            "POST",
            &format!("{}{path}", self.url),
            &headers,
            Some(body.into()),
        )
        .json
    }

    #[track_caller]
    fn ok(&self, path: &str, form: &str) -> Value {
        let answer = self.send(path, FORM, form);
        assert_ne!(answer["code"], 500, "{answer}");
        answer
    }

    #[track_caller]
    fn refused(&self, path: &str, form: &str, words: &str) {
        let answer = self.send(path, FORM, form);
        assert!(
            answer["code"] == 500 && answer["msg"].to_string().contains(words),
            "{answer}"
        );
    }
}

fn token(admin: &Admin, fields: Value) -> String {
    admin.any().post("/v1/tokens", fields).ok()["token"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn a_program_adds_starts_triggers_updates_and_removes_a_job() {
    let admin = Admin::start(3);
    let executor = admin.executor("billing");
    admin.wait_until(&executor, "up");
    let token = token(
        &admin,
        json!({ "name": "billing", "role": "app", "group": "billing" }),
    );
    let mut program = Program::log_in(format!("{}/xxl-job-admin", admin.url(0)), "/login", &token);
    // The cookie is good on any node, and without the prefix.
    program.url = admin.url(admin.follower());

    let group = &program.ok("/jobgroup/pageList", "appname=BILL")["data"][0];
    assert_eq!(group["registryList"], json!([executor.address()]));
    let job = format!("jobGroup={}&{JOB}", group["id"]);
    let [id, twin] = [(); 2].map(|()| {
        program.ok("/jobinfo/add", &job)["content"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    assert_ne!(id, twin);
    let stored = || admin.any().get("/v1/jobs/对账").ok();
    assert_eq!(stored()["paused"], true);

    program.ok(&format!("/jobinfo/start?id={id}"), "");
    for command in ["pause", "resume"] {
        admin.cli(&[command, "--group", "billing"]).ok();
    }
    let started = program.ok(
        "/jobinfo/pageList",
        "jobGroup=-1&triggerStatus=1&jobDesc=对&author=&executorHandler=",
    );
    assert_eq!(started["recordsTotal"], 1);
    let info = &started["data"][0];
    assert_eq!(
        (info["id"].to_string(), &info["jobDesc"]),
        (id.clone(), &json!("对账"))
    );
    assert!(info["triggerNextTime"].as_i64().unwrap() > support::now());

    program.ok(
        "/jobinfo/trigger",
        &format!("id={id}&executorParam=a%26b&addressList="),
    );
    let run = executor.await_run(1);
    assert_eq!(
        (run["jobId"].to_string(), &run["executorParams"]),
        (id.clone(), &json!("a&b"))
    );
    executor.finish(&run, 200);

    let past = job.replace("*+*+%3F", "1+1+%3F+2020");
    program.refused(
        "/jobinfo/update",
        &format!("id={id}&{past}"),
        "no time left",
    );
    std::thread::scope(|scope| {
        for timeout in 1..=8 {
            let (program, form) = (&program, format!("id={id}&executorTimeout={timeout}&{job}"));
            scope.spawn(move || program.ok("/jobinfo/update", &form));
        }
    });
    program.ok(
        "/jobinfo/update",
        &format!("id={id}&executorTimeout=90&{job}"),
    );
    assert_eq!(
        (&stored()["timeout"], &stored()["paused"]),
        (&json!("1m30s"), &json!(false))
    );
    program.ok("/jobinfo/stop", &format!("id={id}"));
    assert_eq!(stored()["paused"], true);
    for _ in 0..2 {
        program.ok("/jobinfo/remove", &format!("id={id}"));
    }
    assert_eq!(
        program.ok("/jobinfo/pageList", "")["data"][0]["id"].to_string(),
        twin
    );
    program.refused("/jobinfo/start", &format!("id={id}"), "no job has the id");
}

#[test]
fn a_program_of_version_3_3_gets_its_shapes_and_may_keep_an_old_group_id() {
    let admin = Admin::start_with(1, "groups = { 2 = 'billing' }");
    let program = Program::log_in(admin.url(0), "/auth/doLogin", admin.token());
    let fields =
        url::form_urlencoded::parse(JOB.as_bytes()).chain([("jobGroup".into(), "2".into())]);
    let part = |(name, value)| {
        format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    let body = String::from_iter(fields.map(part)) + "--b--\r\n";
    let added = program.send("/jobinfo/insert", "multipart/form-data; boundary=b", &body);
    let id = added["data"].as_str().unwrap();
    let page = program.ok("/jobinfo/pageList", "offset=0&pagesize=5&jobGroup=2")["data"].clone();
    assert_eq!(
        (&page["total"], &page["data"][0]["jobGroup"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(
        program.ok("/jobgroup/loadById", "id=2")["data"]["appname"],
        "billing"
    );
    program.ok("/jobinfo/delete", &format!("ids%5B%5D={id}"));
    assert!(admin.any().list("/v1/jobs").is_empty());
}

#[test]
fn a_call_is_held_to_its_tokens_role_and_bad_input_is_named() {
    let admin = Admin::start_with(1, "groups = { 2 = 'billing', 3 = 'mail' }");
    let log_in = |fields| Program::log_in(admin.url(0), "/login", &token(&admin, fields));
    let reader = log_in(json!({ "name": "reader", "role": "read" }));
    let app = log_in(json!({ "name": "billing", "role": "app", "group": "billing" }));
    let job = |more: &str| format!("{more}&{JOB}");
    reader.refused("/jobinfo/add", &job("jobGroup=2"), "has the role read");
    app.refused("/jobinfo/add", &job("jobGroup=3"), "is for group");
    app.refused("/jobinfo/add", &job("jobGroup=4"), "no app has the id 4");
    app.refused(
        "/jobinfo/add",
        &job("jobGroup=2&childJobId=7"),
        "childJobId",
    );
    app.refused(
        "/jobinfo/add",
        &job("jobGroup=2&alarmEmail=%B6%D4"),
        "not UTF-8",
    );
    app.refused("/jobinfo/add", "{\"jobGroup\": 2}", "as a form");
    app.refused(
        "/jobinfo/add",
        &job("jobGroup=2").replace("0+0+2", "0+0+25"),
        "0 0 25",
    );
    let glue = job("jobGroup=2&glueSource=true").replace("BEAN", "GLUE_SHELL");
    app.refused("/jobinfo/add", &glue, "only an admin token");
    assert!(admin.any().list("/v1/jobs").is_empty());

    app.refused(
        "/login",
        "userName=admin&password=123456",
        "must be a Quorate token",
    );
    let url = format!("{}/jobinfo/pageList", admin.url(0));
    let from_a_page = [("Cookie", &*app.cookie), ("Origin", "http://app.example")];
    assert_eq!(
        call_with_text("POST", &url, &from_a_page, None).json["code"],
        500
    );
    admin.any().delete("/v1/tokens/billing").ok();
    for headers in [&[][..], &from_a_page[..1]] {
        assert_eq!(call_with_text("POST", &url, headers, None).status, 401);
    }
}
