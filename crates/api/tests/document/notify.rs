use quorate_api::document::{Defaults, JobDoc, from_json};
use quorate_model::{Format, Spec};
use serde_json::{Value, json};

fn read(notify: Value) -> Result<Spec, String> {
    let text = json!({ "name": "j", "shell": "true", "notify": notify }).to_string();
    let doc = from_json::<JobDoc>(text.as_bytes()).map_err(|invalid| invalid.to_string())?;
    let (spec, _) = doc
        .into_spec(&Defaults::default())
        .map_err(|invalid| invalid.to_string())?;
    Ok(spec)
}

#[test]
fn the_format_follows_from_the_url_and_survives_an_export() {
    for (notify, format) in [
        (
            json!({ "url": "https://example.com/hook", "on": "Succeeded" }),
            Format::Webhook,
        ),
        (
            json!({ "url": " https://hooks.slack.com/services/a/b/c" }),
            Format::Slack,
        ),
        (
            json!({ "url": "https://oapi.dingtalk.com/robot/send?access_token=a", "sign": "k" }),
            Format::DingTalk,
        ),
        (
            json!({ "url": "https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=a" }),
            Format::WeCom,
        ),
        (
            json!([{ "url": "https://open.feishu.cn/open-apis/bot/v2/hook/a", "finish_within": "4h" }]),
            Format::Feishu,
        ),
        (
            json!({ "url": { "secret": "robot" }, "format": "DingTalk" }),
            Format::DingTalk,
        ),
        (
            json!({ "url": { "secret": "smtp" }, "from": "Q <q@example.com>", "to": "a@example.com" }),
            Format::Email,
        ),
    ] {
        let spec = read(notify).unwrap();
        assert_eq!(spec.notify[0].destination.format, format);
        assert_eq!(read(json!(JobDoc::brief(&spec, false).notify)), Ok(spec));
    }
}

#[test]
fn a_mistake_is_named_with_its_place_and_without_the_url() {
    let url = "https://example.com/hunter2";
    let mail = |url: &str| json!({ "url": url, "from": "q@example.com", "to": "a@example.com" });
    for (notify, start) in [
        (
            json!(url.replace("hunter2", "")),
            "notify: expected a table with a `url`",
        ),
        (
            json!({ "url": "example.com/hunter2" }),
            "notify.url: must start with http://",
        ),
        (
            json!([{ "url": url }, { "url": url, "onn": [] }]),
            "notify[1].onn: unknown key",
        ),
        (
            json!({ "url": url, "on": ["faild"] }),
            "notify.on: unknown value",
        ),
        (json!({ "url": url, "on": [] }), "notify.on: must name"),
        (
            json!({ "url": url, "on": "late" }),
            "notify.on: `late` needs",
        ),
        (
            json!({ "url": url, "on": "recovered" }),
            "notify.on: `recovered` follows",
        ),
        (
            json!({ "url": url, "on": "failed", "finish_within": "1h" }),
            "notify.on: must hold `late`",
        ),
        (
            json!({ "url": url, "format": "slack", "sign": "k" }),
            "notify.sign: applies only",
        ),
        (json!({ "url": url, "sign": "k" }), "notify.sign: must hold"),
        (
            json!({ "url": url, "headers": { "Content-Type": "text/plain" } }),
            "notify.headers.Content-Type: is set by Quorate",
        ),
        (
            json!({ "url": url, "from": "q@example.com" }),
            "notify.from: applies only",
        ),
        (
            json!({ "url": { "secret": "robot" } }),
            "notify.format: is required",
        ),
        (json!({ "url": "smtp://mail" }), "notify.to: is required"),
        (
            json!({ "url": "smtp://mail", "from": "q@example.com", "to": "a@b.c, d@e.f" }),
            "notify.to: \"a@b.c, d@e.f\" is not one",
        ),
        (mail(url), "notify.url: must start with smtp://"),
        (
            mail("smtp://q:hunter2@mail?tls=off"),
            "notify.url: would send its password",
        ),
        (
            json!(vec![json!({ "url": url }); 9]),
            "notify: has 9 destinations",
        ),
    ] {
        let error = read(notify).unwrap_err();
        assert!(
            error.starts_with(start) && !error.contains("hunter2"),
            "{error}"
        );
    }
}
