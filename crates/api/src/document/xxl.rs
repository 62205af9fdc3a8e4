//! A job's `xxl` table as written, converted to and from the model's `Xxl`.

use quorate_model::{Glue, Language, Name, Route, Xxl, limits};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::check::{self, within};
use super::error::FieldError;
use super::lenient;

/// Settings for XXL-JOB executors. A job that has this table runs only on them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { id = 12 }")]
#[schema(as = Xxl)]
pub struct XxlDoc {
    /// The `jobId` that executors see. Default: one above 2,000,000,000, which the job keeps.
    pub id: Option<u32>,
    /// XXL-JOB's routing strategy, which takes the place of `placement`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub route: Option<Route>,
    /// The only executors that may run the job. They need not register.
    #[serde(default, deserialize_with = "lenient::one_or_list")]
    pub addresses: Option<Vec<String>>,
    /// The language of `source`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub glue: Option<Language>,
    /// Code that the executor runs in place of a named handler.
    pub source: Option<String>,
}

impl XxlDoc {
    pub(super) fn checked(self) -> Result<Xxl, FieldError> {
        let XxlDoc {
            id,
            route,
            addresses,
            glue,
            source,
        } = self;
        let glue = match (glue, source) {
            (None, None) => None,
            (Some(language), Some(source)) => {
                check::filled("xxl.source", &source)?;
                Some(Glue { language, source })
            }
            (Some(_), None) => return Err(FieldError::new("xxl.glue", "needs `source` beside it")),
            (None, Some(_)) => {
                let message = "needs its language beside it, such as glue = \"shell\"";
                return Err(FieldError::new("xxl.source", message));
            }
        };
        let addresses = addresses.unwrap_or_default();
        let (count, most) = (addresses.len(), limits::XXL_ADDRESSES);
        check::at_most("xxl.addresses", count, most, "addresses")?;
        let address = |(index, text): (usize, &String)| {
            check_executor_address(&format!("xxl.addresses[{index}]"), text)
        };
        Ok(Xxl {
            id: id
                .map(|id| within("xxl.id", id, 1, limits::XXL_ID))
                .transpose()?,
            route,
            glue,
            addresses: Result::from_iter(addresses.iter().enumerate().map(address))?,
        })
    }
}

impl From<Xxl> for XxlDoc {
    fn from(xxl: Xxl) -> XxlDoc {
        let Xxl {
            id,
            route,
            glue,
            addresses,
        } = xxl;
        let addresses = Vec::from_iter(addresses.iter().map(Name::to_string));
        let (glue, source) = glue
            .map(|Glue { language, source }| (language, source))
            .unzip();
        XxlDoc {
            id,
            route,
            addresses: (!addresses.is_empty()).then_some(addresses),
            glue,
            source,
        }
    }
}

/// Checks an executor's base URL. It is not normalised, since `consistent-hash` hashes its text.
pub fn check_executor_address(field: &str, text: &str) -> Result<Name, FieldError> {
    let text = text.trim();
    check::label(field, text)?;
    let is_http = url::Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && text.contains("://") && url.has_host()
    });
    // The message leaves the address out, since it may hold a password.
    if !is_http || text.contains(['@', '?', '#', ' ']) {
        let message = "must be a URL such as http://10.0.0.7:9999/, with no password or query";
        return Err(FieldError::new(field, message));
    }
    Ok(text.into())
}
