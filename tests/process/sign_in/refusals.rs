//! Answers that must sign nobody in, and providers that fail.

use std::time::Instant;

use quorate_model::limits;
use support::{Cluster, eventually, json};

use super::provider::{Provider, new_key};
use super::{
    acts, approve, call, cluster_of, company, post_openly, refused, sign_in, start, token_of,
};

#[test]
fn a_wrong_id_token_signs_nobody_in() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    for (claims, cause) in [
        (
            json!({"iss": "https://other.example.com"}),
            "Invalid issuer",
        ),
        (json!({"aud": "other"}), "Invalid audiences"),
        (json!({"aud": ["quorate", "other"]}), "Invalid audiences"),
        (json!({"nonce": "other"}), "Invalid nonce"),
        (json!({"nonce": null}), "Invalid nonce"),
        (json!({"exp": support::now() / 1000 - 1}), "Expired"),
        (
            json!({"groups": ["Platform", "sales"]}),
            "one@example.com is in no group",
        ),
        (json!({"groups": null}), "sent no claim \"groups\""),
        (json!({"email": "two\nlines"}), "not one line"),
    ] {
        refused(sign_in(node, &provider, claims), 403, cause);
    }
    provider.set().other_key = Some(new_key());
    refused(sign_in(node, &provider, json!({})), 403, "Signature");
    provider.set().is_unsigned = true;
    refused(sign_in(node, &provider, json!({})), 403, "No signature");
    assert!(acts(node, "one@example.com").is_empty());
}

#[test]
fn an_answer_is_good_once_and_only_with_its_own_ticket() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    let finish = |body| post_openly(node, "finish", body);
    let [own, other] = [(); 2].map(|()| approve(&provider, start(node)));
    let mixed = json!({"ticket": own["ticket"], "answer": other["answer"]});
    refused(finish(mixed), 403, "another sign-in");
    let unsigned = json!({"ticket": "made.up", "answer": own["answer"]});
    refused(finish(unsigned), 403, "not this cluster's");
    finish(own.clone()).ok();
    refused(finish(own), 403, "invalid_grant");

    let console = post_openly(node, "start", json!({"client": "console"}));
    refused(
        finish(approve(&provider, console)),
        403,
        "the console's own page",
    );
}

#[test]
fn user_info_fills_in_claims_but_only_for_the_same_subject() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    provider.set().user_info = json!({"sub": "7", "email": "two@example.com", "groups": ["staff"]});
    let signed_in = sign_in(node, &provider, json!({"groups": null})).ok();
    assert_eq!(signed_in["name"], "one@example.com");
    assert_eq!(
        signed_in["roles"],
        json!([{"role": "read", "namespace": null}])
    );
    let other = sign_in(node, &provider, json!({"sub": "8", "groups": null}));
    refused(other, 502, "Invalid subject");
}

#[test]
fn a_provider_may_be_down_or_change_its_keys() {
    let mut provider = Provider::new();
    let cluster = cluster_of(1, &provider);
    let node = cluster.any();
    refused(start(node), 502, &provider.issuer);
    provider.start();
    eventually("the node sees the provider", || start(node).success());
    let before = token_of(sign_in(node, &provider, json!({})));
    provider.set().key = new_key();
    let after = token_of(sign_in(node, &provider, json!({})));

    let approved = approve(&provider, start(node));
    provider.stop();
    refused(
        post_openly(node, "finish", approved),
        502,
        "tokens still work",
    );
    for token in [&before, &after, cluster.token()] {
        call(node, token, "GET /v1/jobs").ok();
    }
}

#[test]
fn wrong_metadata_is_named() {
    let (cluster, provider) = company(1);
    for (metadata, cause) in [
        (
            json!({"issuer": "https://other.example.com"}),
            "unexpected issuer",
        ),
        (
            json!({"authorization_endpoint": "javascript:void(0)"}),
            "is not HTTPS",
        ),
        (
            json!({"padding": "x".repeat(limits::PROVIDER_ANSWER_BYTES)}),
            "more than 256 KiB",
        ),
    ] {
        provider.set().metadata = metadata;
        eventually(cause, || {
            let answer = start(cluster.any());
            (answer.status == 502 && answer.text.contains(cause))
                .then_some(())
                .ok_or(answer)
        });
    }
}

#[test]
fn strangers_cause_a_bounded_number_of_calls_to_the_provider() {
    let (cluster, provider) = company(1);
    let (node, began) = (cluster.any(), Instant::now());
    eventually("the node turns a sign-in away", || {
        (0..100).any(|_| {
            let started = start(node).ok();
            let answer = format!("code=wrong&state={}", started["state"].as_str().unwrap());
            let body = json!({"ticket": started["ticket"], "answer": answer});
            post_openly(node, "finish", body).json["code"] == "busy"
        })
    });
    let (seconds, calls) = (
        began.elapsed().as_secs() as u32,
        provider.set().calls.clone(),
    );
    let count = |path: &str| calls.iter().filter(|call| *call == path).count() as u32;
    assert!(count("/token") <= 50 + (seconds + 1) * 10);
    assert_eq!(count("/keys"), 1);
    let large = json!({"ticket": "x".repeat(limits::OPEN_BODY_BYTES), "answer": ""});
    refused(
        post_openly(node, "finish", large),
        413,
        "at most 8192 bytes",
    );
}

#[test]
fn a_node_with_no_provider_says_so() {
    let cluster = Cluster::start(1);
    assert_eq!(cluster.any().get("/v1/oidc").ok()["issuer"], json!(null));
    crate::cli::has(&cluster.cli(&["login"]).fails(), &["no single sign-on"]);
}
