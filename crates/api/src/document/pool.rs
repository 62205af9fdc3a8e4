//! A pool as written, converted to and from the model's `Pool`.

use quorate_model::{Name, Pool, limits};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::check;
use super::error::FieldError;

/// A limit on attempts at once, shared by all the jobs that name it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "the fields of a pool")]
#[schema(as = NewPool)]
pub struct PoolDoc {
    /// Its name, in any language and without `/`. It may be left out where the URL gives it.
    pub name: Option<String>,
    /// The most attempts at once.
    pub size: u32,
}

impl PoolDoc {
    pub fn into_pool(self) -> Result<(Name, Pool), FieldError> {
        let PoolDoc { name, size } = self;
        let name = check::check_name("name", &check::required("name", name)?)?;
        let size = check::within("size", size, 1, limits::POOL_SIZE)?;
        Ok((name, Pool { size }))
    }

    pub fn from_pool(name: &str, pool: &Pool) -> PoolDoc {
        let Pool { size } = *pool;
        PoolDoc {
            name: Some(name.to_owned()),
            size,
        }
    }
}
