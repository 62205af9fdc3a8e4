//! What surrounds every call: the login cookie on its way in, and `code` and `msg` on its way out.

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use quorate_api::wire::{Problem, ProblemCode};
use quorate_model::limits;
use serde_json::{Value, json};

use super::parameters::{self, RawQuery};
use crate::server::api::connection::{Activity, Connection};
use crate::server::api::cookie;
use crate::server::api::error::{Error, Result};

const SUCCESS: u16 = 200;
const FAILURE: u16 = 500;
/// A problem's detail is cut short, so it is well under this.
const PROBLEM_BYTES: usize = 64 * 1024;

/// The two shapes of answers. A caller gets that of the login that it used.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    Before3_3,
    Since3_3,
}

impl Version {
    const BOTH: [Version; 2] = [Version::Before3_3, Version::Since3_3];

    pub(super) fn login_path(self) -> &'static str {
        match self {
            Version::Before3_3 => "/login",
            Version::Since3_3 => "/auth/doLogin",
        }
    }

    fn cookie_name(self) -> &'static str {
        match self {
            Version::Before3_3 => "XXL_JOB_LOGIN_IDENTITY",
            Version::Since3_3 => "xxl_job_login_token",
        }
    }

    pub(super) fn success(self, content: Value) -> Json<Value> {
        self.envelope(SUCCESS, None, content)
    }

    pub(super) fn page(self, items: Vec<Value>, total: usize) -> Json<Value> {
        match self {
            Version::Before3_3 => {
                Json(json!({ "recordsTotal": total, "recordsFiltered": total, "data": items }))
            }
            Version::Since3_3 => self.success(json!({ "total": total, "data": items })),
        }
    }

    fn envelope(self, code: u16, message: Option<String>, content: Value) -> Json<Value> {
        Json(match self {
            Version::Before3_3 => json!({ "code": code, "msg": message, "content": content }),
            Version::Since3_3 => {
                json!({ "code": code, "msg": message, "data": content, "success": code == SUCCESS })
            }
        })
    }
}

/// Answers a login or a logout, which have nothing to do once the token has been checked.
pub(super) async fn done(Extension(version): Extension<Version>) -> Json<Value> {
    version.success(Value::Null)
}

pub(super) async fn translate(request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let login = Version::BOTH
        .into_iter()
        .find(|each| each.login_path() == path);
    let is_logout = path.ends_with("/logout");
    let cookie = Version::BOTH.into_iter().find_map(|version| {
        let token = cookie::find(request.headers(), version.cookie_name())?;
        Some((version, token.trim_matches('"').to_owned()))
    });
    let version =
        (login.or(cookie.as_ref().map(|(version, _)| *version))).unwrap_or(Version::Before3_3);
    let prepared = match login {
        Some(_) => take_password(request).await,
        None => Ok((request, cookie.map(|(_, token)| token))),
    };
    let prepared = prepared.and_then(|(request, token)| as_api_call(request, token, version));
    let (mut response, token) = match prepared {
        Ok((request, token)) => (next.run(request).await, token),
        Err(error) => (error.into_response(), String::new()),
    };
    if !response.status().is_success() {
        return refusal(response, version, login.is_some()).await;
    }
    // Programs keep this cookie for as long as they run, so it lasts as long as its token does.
    let value = match (login, is_logout) {
        (Some(_), _) => token,
        (None, true) => "; Max-Age=0".into(),
        (None, false) => return response,
    };
    let line = format!(
        "{}={value}; Path=/; HttpOnly; SameSite=Strict",
        version.cookie_name()
    );
    let line = HeaderValue::try_from(line).ok();
    (response.headers_mut()).extend(line.map(|line| (header::SET_COOKIE, line)));
    response
}

/// The body is read before any token is known, so it must be small and come soon.
async fn take_password(request: Request) -> Result<(Request, Option<String>)> {
    let (head, body) = request.into_parts();
    let connection = head.extensions.get::<Connection>();
    connection.inspect(|each| each.set_activity(Activity::Waiting));
    let (most, wait) = (limits::UNCOUNTED_BYTES, limits::HEADER_WAIT);
    let bytes = tokio::time::timeout(wait.duration(), to_bytes(body, most)).await;
    connection.inspect(|each| each.set_activity(Activity::Working));
    let bytes = bytes.ok().and_then(|read| read.ok()).ok_or_else(|| {
        let detail = format!("a login must come within {wait}, in at most {most} bytes");
        Error::new(ProblemCode::TooLarge, detail)
    })?;
    let query = head.uri.query().unwrap_or_default();
    let mut form = parameters::read(query, &head.headers, bytes).await?;
    Ok((
        Request::from_parts(head, Body::empty()),
        form.remove("password"),
    ))
}

/// The API's checks look for a bearer token, and refuse a query that they do not know.
fn as_api_call(
    mut request: Request,
    token: Option<String>,
    version: Version,
) -> Result<(Request, String)> {
    if request.headers().contains_key(header::ORIGIN) {
        return Err(Error::new(
            ProblemCode::Forbidden,
            "this port does not serve browsers",
        ));
    }
    let advice = "log in first, with a Quorate token as the password";
    let token = token.ok_or_else(|| Error::new(ProblemCode::Unauthorized, advice))?;
    let token = token.trim().to_owned();
    let bearer =
        HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| Error::bad_token())?;
    request.headers_mut().insert(header::AUTHORIZATION, bearer);
    let query = RawQuery(request.uri().query().unwrap_or_default().into());
    *request.uri_mut() = Uri::try_from(request.uri().path()).unwrap_or_default();
    request.extensions_mut().insert(query);
    request.extensions_mut().insert(version);
    Ok((request, token))
}

/// XXL-JOB refuses with the status 200, except a call that has not logged in.
async fn refusal(response: Response, version: Version, is_login: bool) -> Response {
    let status = response.status();
    let bytes = to_bytes(response.into_body(), PROBLEM_BYTES)
        .await
        .unwrap_or_default();
    let problem = serde_json::from_slice::<Problem>(&bytes);
    let detail = problem.map_or_else(|_| status.to_string(), |problem| problem.detail);
    let (status, detail) = match (status, is_login) {
        (StatusCode::UNAUTHORIZED, true) => (
            StatusCode::OK,
            format!("the password must be a Quorate token: {detail}"),
        ),
        (StatusCode::UNAUTHORIZED, false) => (status, detail),
        _ => (StatusCode::OK, detail),
    };
    (status, version.envelope(FAILURE, Some(detail), Value::Null)).into_response()
}
