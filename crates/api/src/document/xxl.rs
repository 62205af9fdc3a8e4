//! A job's `xxl` table as written.

use quorate_model::{Glue, Language, Name, Route, Xxl, limits};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check::{self, within};
use super::{Invalid, value};

/// What only XXL-JOB executors need. A job that has this table runs on nothing else.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { id = 12 }")]
#[schema(as = Xxl)]
pub struct XxlDoc {
    /// The `jobId` that executors see. Default: one above 2,000,000,000, which the job keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    /// Takes the place of `placement`.
    #[serde(
        default,
        deserialize_with = "value::any_case",
        skip_serializing_if = "Option::is_none"
    )]
    pub route: Option<Route>,
    /// The only executors that may run the job. They need not register.
    #[serde(
        default,
        deserialize_with = "value::one_or_list",
        skip_serializing_if = "Option::is_none"
    )]
    pub addresses: Option<Vec<String>>,
    /// The language of `source`.
    #[serde(
        default,
        deserialize_with = "value::any_case",
        skip_serializing_if = "Option::is_none"
    )]
    pub glue: Option<Language>,
    /// Code that the executor runs in place of a named handler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl XxlDoc {
    pub(super) fn checked(self) -> Result<Xxl, Invalid> {
        let glue = match (self.glue, self.source) {
            (None, None) => None,
            (Some(language), Some(source)) => {
                check::filled("xxl.source", &source)?;
                Some(Glue { language, source })
            }
            (Some(_), None) => return Err(Invalid::new("xxl.glue", "needs `source` beside it")),
            (None, Some(_)) => {
                let message = "needs its language beside it, such as glue = \"shell\"";
                return Err(Invalid::new("xxl.source", message));
            }
        };
        let addresses = self.addresses.unwrap_or_default();
        let (count, most) = (addresses.len(), limits::XXL_ADDRESSES);
        check::at_most("xxl.addresses", count, most, "addresses")?;
        let address = |(index, text): (usize, &String)| {
            check_executor_address(&format!("xxl.addresses[{index}]"), text)
        };
        Ok(Xxl {
            id: (self.id.map(|id| within("xxl.id", id, 1, limits::XXL_ID))).transpose()?,
            route: self.route,
            glue,
            addresses: Result::from_iter(addresses.iter().enumerate().map(address))?,
        })
    }

    pub(super) fn of(xxl: Xxl) -> XxlDoc {
        let addresses = Vec::from_iter(xxl.addresses.iter().map(Name::to_string));
        XxlDoc {
            id: xxl.id,
            route: xxl.route,
            addresses: (!addresses.is_empty()).then_some(addresses),
            glue: xxl.glue.as_ref().map(|glue| glue.language),
            source: xxl.glue.map(|glue| glue.source),
        }
    }
}

/// For an executor's base URL. It keeps its spelling, which `consistent-hash` depends on.
pub fn check_executor_address(field: &str, text: &str) -> Result<Name, Invalid> {
    let text = text.trim();
    check::label(field, text)?;
    let plain = url::Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && text.contains("://") && url.has_host()
    });
    // The message leaves the address out, since it may hold a password.
    if !plain || text.contains(['@', '?', '#', ' ']) {
        let message = "must be a URL such as http://10.0.0.7:9999/, with no password or query";
        return Err(Invalid::new(field, message));
    }
    Ok(text.into())
}
