//! What an attempt of an `http` job sends, and where a redirect may take it. Nothing here connects.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use bytes::{Bytes, BytesMut};
use hyper::header::{
    AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue,
    TRANSFER_ENCODING,
};
use hyper::http::Extensions;
use hyper::{Method, StatusCode};
use percent_encoding::utf8_percent_encode;
use quorate_api::attempt::{CALLBACK_HEADER, placeholders};
use quorate_model::limits::REDIRECTS;
use quorate_model::{Action, Http, HttpOptions, Name};
use quorate_protocol::Grant;
use url::{Position, Url};

use super::placeholders::{Escaping, Filler, is_json, variables};
use crate::http::{Request, Route, RouteSettings, Signer, Target, basic_credentials, spellings};
use crate::inputs::Inputs;
use crate::metadata::{self, ESCAPED_IN_HEADERS, Value};
use crate::secrets::SecretValues;

/// Enough for the metadata of most attempts.
const METADATA_BYTES: usize = 320;

pub(super) struct JobRequest {
    target: Target,
    method: Method,
    /// The job's own headers and credentials, which only its own origin gets.
    private: HeaderMap,
    /// How the job spells its headers' names, if not in title case.
    spellings: Option<Extensions>,
    /// This goes wherever the body goes.
    content_type: Option<HeaderValue>,
    body: Bytes,
    /// Set if the body has placeholders. They are filled in only as the request is built, so a call
    /// that waits holds no copy.
    body_escaping: Option<Escaping>,
    inputs: Option<Inputs>,
    redirects: usize,
    /// `None` for most jobs, which keeps their calls small.
    extras: Option<Box<Extras>>,
}

/// What follows from a job's options.
struct Extras {
    callback: Option<String>,
    /// Only the job's own origin gets signatures.
    signer: Option<Signer>,
    route: Option<Arc<Route>>,
    /// The route to any other origin, which is not shown the client's certificate.
    foreign_route: Option<Arc<Route>>,
}

impl Extras {
    fn new(
        options: &HttpOptions,
        grant: &Grant,
        secrets: &SecretValues,
        callback: Option<String>,
    ) -> anyhow::Result<Extras> {
        let signer = options.sign.as_ref().map(|name| {
            Signer::new(secrets.named(name), &grant.idempotency_key())
                .map_err(|fault| anyhow!("the secret {name:?} {fault}"))
        });
        let own = RouteSettings {
            ca: options.ca.as_ref().map(|name| secrets.named(name)),
            client_cert: options.client_cert.as_ref().map(|name| secrets.named(name)),
            proxy: options.proxy.as_ref().map(|value| secrets.resolve(value)),
        };
        let foreign = RouteSettings {
            client_cert: None,
            ..own
        };
        Ok(Extras {
            callback,
            signer: signer.transpose()?,
            route: Route::shared(own)?,
            foreign_route: Route::shared(foreign)?,
        })
    }
}

impl JobRequest {
    pub(super) fn new(
        action: &Http,
        grant: &Grant,
        worker: &str,
        secrets: &SecretValues,
        inputs: Option<Inputs>,
        callback: Option<String>,
    ) -> anyhow::Result<JobRequest> {
        let mut filler = Filler::for_head(variables(
            grant,
            worker,
            inputs.as_ref(),
            callback.as_deref(),
        ));
        let url = Url::parse(&filler.fill_url(&action.url)?).context("the URL is not valid")?;
        let mut private = HeaderMap::new();
        for (name, value) in &action.headers {
            let invalid = || format!("the header {name:?} is not valid");
            let text = match value.secret() {
                Some(_) => secrets.resolve(value).into(),
                None => filler.fill(secrets.resolve(value), Escaping::Header)?,
            };
            private.insert(
                HeaderName::try_from(name).with_context(invalid)?,
                HeaderValue::try_from(&*text).with_context(invalid)?,
            );
        }
        drop(filler);
        // A wrong length would spill one call into the next on its connection.
        private.remove(CONTENT_LENGTH);
        private.remove(TRANSFER_ENCODING);
        if !private.is_empty() {
            let fields = metadata::fields(grant, worker);
            for field in fields.filter(|field| field.value.is_some() && !field.is_default) {
                private.remove(field.header);
            }
        }
        if let Some(url) = &callback {
            private.insert(CALLBACK_HEADER, url.try_into()?);
        }
        if let Some(credentials) = basic_credentials(&url) {
            private.entry(AUTHORIZATION).or_insert(credentials);
        }

        let body = SharedBody(grant.payload.clone(), grant.action.clone());
        let is_template = grant.payload.is_none() && placeholders(body.text()).next().is_some();
        let body_escaping = is_template.then(|| {
            let stated = private
                .get(CONTENT_TYPE)
                .and_then(|value| value.to_str().ok());
            Escaping::of_body(body.text(), stated)
        });
        // A type that is a secret stays among the private headers.
        let is_secret = action.headers.iter().any(|(name, value)| {
            value.secret().is_some() && name.eq_ignore_ascii_case(CONTENT_TYPE.as_str())
        });
        let content_type = match is_secret {
            true => None,
            false => private
                .remove(CONTENT_TYPE)
                .or_else(|| infer_content_type(body.text(), body_escaping)),
        };
        Ok(JobRequest {
            target: Target::new(url)?,
            method: action.method.parse().context("the method is not valid")?,
            private,
            spellings: spellings(action.headers.keys().map(|name| &**name)),
            content_type,
            body: Bytes::from_owner(body),
            body_escaping,
            inputs,
            redirects: 0,
            extras: (action.options.as_ref())
                .map(|options| Extras::new(options, grant, secrets, callback).map(Box::new))
                .transpose()?,
        })
    }

    pub(super) fn origin(&self) -> &str {
        self.target.origin()
    }

    pub(super) fn route(&self) -> Option<&Arc<Route>> {
        self.extras.as_ref()?.route.as_ref()
    }

    pub(super) fn build(&self, grant: &Grant, worker: &str) -> anyhow::Result<Request> {
        let extras = self.extras.as_deref();
        let body = match self.body_escaping {
            Some(escaping) => {
                let callback = extras.and_then(|extras| extras.callback.as_deref());
                let values = variables(grant, worker, self.inputs.as_ref(), callback);
                let mut filler = Filler::for_body(values);
                let filled = filler.fill(str::from_utf8(&self.body)?, escaping)?;
                filled.into_owned().into()
            }
            None => self.body.clone(),
        };
        let signed = extras.and_then(|extras| Some((extras.signer.as_ref()?, body.clone())));
        let mut request = self
            .target
            .request(self.method.clone(), &self.private, body)?;
        if let Some(spellings) = &self.spellings {
            request.extensions_mut().clone_from(spellings);
        }
        let headers = request.headers_mut();
        // The values are slices of one buffer, which saves an allocation for each.
        let mut buffer = BytesMut::with_capacity(METADATA_BYTES);
        for field in metadata::fields(grant, worker) {
            match field.value {
                None => continue,
                Some(_) if field.is_default && self.private.contains_key(&field.header) => continue,
                Some(Value::Text(text)) => {
                    write!(buffer, "{}", utf8_percent_encode(text, ESCAPED_IN_HEADERS))?
                }
                Some(ascii) => write!(buffer, "{ascii}")?,
            }
            let value = HeaderValue::from_maybe_shared(buffer.split().freeze())?;
            headers.insert(field.header, value);
        }
        if let Some(content_type) = &self.content_type {
            headers.insert(CONTENT_TYPE, content_type.clone());
        }
        if let Some((signer, body)) = signed {
            signer.sign(headers, &body);
        }
        if let Some(route) = self.route() {
            route.address(&self.target, &mut request)?;
        }
        Ok(request)
    }

    /// Becomes the next request if the response is a redirect, and says whether it is.
    pub(super) fn follow(
        &mut self,
        status: StatusCode,
        location: Option<&str>,
    ) -> anyhow::Result<bool> {
        let (301..=303 | 307 | 308, Some(location)) = (status.as_u16(), location) else {
            return Ok(false);
        };
        let from = self.target.url();
        let joined = from.join(location).map_err(anyhow::Error::from);
        let target = joined
            .and_then(Target::new)
            .context("redirect not followed")?;
        let to = target.url();
        let refusal = format!("redirect to {} not followed", &to[..Position::AfterPath]);
        ensure!(
            self.redirects < REDIRECTS,
            "{refusal}: there were {REDIRECTS} before it"
        );
        ensure!(
            to.scheme() == "https" || from.scheme() == "http",
            "{refusal}: it leads from https to http"
        );
        // Servers send 301 to 303 both for work that they did and for work that they turned away.
        // Sending it again could double it, and a GET could pass off a sign-in page as success.
        ensure!(
            status.as_u16() >= 307 || matches!(self.method, Method::GET | Method::HEAD),
            "{refusal}: status {} does not say whether the {} was carried out. Give the job the final URL, list the status in `http.success`, or have the server answer 2xx, 307 or 308",
            status.as_u16(),
            self.method
        );
        if status == StatusCode::SEE_OTHER {
            self.body = Bytes::new();
            self.content_type = None;
        }
        if to.origin() != from.origin() {
            self.private.clear();
            if let Some(extras) = &mut self.extras {
                (extras.signer, extras.route) = (None, extras.foreign_route.clone());
            }
        }
        self.target = target;
        self.redirects += 1;
        Ok(true)
    }
}

/// A grant's payload and action. A body is not copied out of them, since thousands of calls may wait
/// with the same one.
struct SharedBody(Option<Name>, Arc<Action>);

impl SharedBody {
    fn text(&self) -> &str {
        match (&self.0, &*self.1) {
            (Some(payload), _) => payload,
            (None, Action::Http(http)) => http.body.as_deref().unwrap_or_default(),
            (None, _) => "",
        }
    }
}

impl AsRef<[u8]> for SharedBody {
    fn as_ref(&self) -> &[u8] {
        self.text().as_bytes()
    }
}

fn infer_content_type(body: &str, escaping: Option<Escaping>) -> Option<HeaderValue> {
    if body.is_empty() {
        return None;
    }
    let is_json = escaping.map_or_else(|| is_json(body), |escaping| escaping == Escaping::Json);
    Some(HeaderValue::from_static(match is_json {
        true => "application/json",
        false => "text/plain; charset=utf-8",
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirect(from: &str, to: &str) -> anyhow::Result<bool> {
        let mut request = JobRequest {
            target: Target::new(from.parse().unwrap()).unwrap(),
            method: Method::POST,
            private: HeaderMap::new(),
            spellings: None,
            content_type: None,
            body: Bytes::new(),
            body_escaping: None,
            inputs: None,
            redirects: 0,
            extras: None,
        };
        request.follow(StatusCode::TEMPORARY_REDIRECT, Some(to))
    }

    #[test]
    fn a_metadata_address_is_refused_however_it_is_spelt_and_on_redirects() {
        for url in [
            "http://169.254.169.254/",
            "http://2852039166/",
            "http://0xa9fea9fe/",
            "http://0251.0376.0251.0376/",
            "http://169.254.43518./",
            "http://app.example@169.254.169.254:8080/",
            "https://[::ffff:a9fe:a9fe]/",
            "http://[fd00:ec2::254]/",
        ] {
            let direct = Target::new(url.parse().unwrap()).unwrap_err();
            let redirected = redirect("http://app.example/", url).unwrap_err();
            for error in [direct, redirected] {
                assert!(format!("{error:#}").contains("metadata address"), "{url}");
            }
        }
    }

    #[test]
    fn a_redirect_may_lead_to_https_but_never_away_from_it() {
        assert!(redirect("http://app.example/", "https://app.example/").unwrap());
        let error = redirect("https://app.example/", "http://u:pw@app.example/a?key=1");
        assert_eq!(
            error.unwrap_err().to_string(),
            "redirect to http://app.example/a not followed: it leads from https to http"
        );
        assert!(redirect("http://app.example/", "file:///etc/hostname").is_err());
    }
}
