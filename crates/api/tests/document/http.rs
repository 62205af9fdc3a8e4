//! The options of an HTTP call.

use quorate_model::Span;

use super::*;

fn job(changes: Value) -> Result<Spec, FieldError> {
    spec(&json!({"name": "job", "http": with(json!({"url": "https://localhost/"}), &changes)}))
}

#[test]
fn every_option_survives_an_export_and_a_callback_gets_a_day() {
    let secret = json!({"secret": "file"});
    let all = job(json!({
        "complete": "Callback", "success": [404, 200], "proxy": " http://u:p@proxy:3128 ",
        "sign": secret, "ca": secret, "client_cert": secret,
    }));
    assert_round_trips(all.as_ref().unwrap());
    assert_eq!(all.unwrap().timeout, Some(Span::hours(24)));
    assert_eq!(job(json!({"complete": "response"})), job(json!({})));
}

#[test]
fn an_option_that_could_not_work_is_refused_with_its_field() {
    let secret = json!({"secret": "file"});
    for (changes, field, cause) in [
        (json!({"complete": "later"}), "http.complete", "callback"),
        (
            json!({"complete": "callback", "result": true}),
            "http.result",
            "the callback sends",
        ),
        (
            json!({"body": "${QUORATE_CALLBACK}"}),
            "http.complete",
            "must be",
        ),
        (json!({"success": []}), "http.success", "at least one"),
        (json!({"success": [100]}), "http.success", "200"),
        (json!({"sign": "whsec_AAAA"}), "http.sign", "secrets folder"),
        (
            json!({"ca": {"secret": "/etc/ca.pem"}}),
            "http.ca.secret",
            "name of a file",
        ),
        (
            json!({"url": "http://app/", "ca": secret}),
            "http.ca",
            "https",
        ),
        (json!({"proxy": "proxy:3128"}), "http.proxy", "HTTP proxy"),
        (
            json!({"proxy": "socks5://proxy"}),
            "http.proxy",
            "HTTP proxy",
        ),
        (
            json!({"sign": secret, "headers": {"Webhook-Id": "1"}}),
            "http.headers.Webhook-Id",
            "set by Quorate",
        ),
    ] {
        assert_refused(job(changes), field, cause);
    }
}
