//! A namespace's settings as written, converted to and from the model's `Namespace`.

use quorate_model::{Name, Namespace, Span, limits};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::check;
use super::error::FieldError;
use super::lenient::optional_text;
use super::notify::NotifyListDoc;

/// A namespace's settings. Applying them replaces those that it had.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "the fields of a namespace")]
#[schema(as = Namespace)]
pub struct NamespaceDoc {
    /// A namespace, or `*` to set the defaults of all namespaces.
    pub name: Option<String>,
    /// How long finished runs stay in history, from `1h` to `3660d`. Default: that of `*`, or else
    /// `90d`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "90d")]
    pub keep: Option<Span>,
    /// The most attempts of its jobs at once. Only an `admin` token for the whole cluster can
    /// change it. Default: that of `*`, or else no limit.
    pub slots: Option<u32>,
    /// Where alerts go for its jobs that have no `notify`. An empty list turns them off. Default:
    /// that of `*`, or else none.
    pub notify: Option<NotifyListDoc>,
}

impl NamespaceDoc {
    pub fn into_settings(self) -> Result<(Name, Namespace), FieldError> {
        let NamespaceDoc {
            name,
            keep,
            slots,
            notify,
        } = self;
        let name = check::check_name("name", &check::required("name", name)?)?;
        let keep = keep
            .map(|keep| check::within("keep", keep, limits::SHORTEST_KEEP, limits::LONGEST_SPAN))
            .transpose()?;
        let slots = slots
            .map(|slots| check::within("slots", slots, 1, limits::POOL_SIZE))
            .transpose()?;
        let bytes = serde_json::to_vec(&notify).map_or(usize::MAX, |json| json.len());
        check::at_most("notify", bytes, limits::DEFAULT_NOTIFY_BYTES, "bytes")?;
        let notify = notify.map(NotifyListDoc::checked).transpose()?;
        Ok((
            name,
            Namespace {
                keep,
                slots,
                notify,
            },
        ))
    }

    pub fn from_settings(name: &str, settings: &Namespace) -> NamespaceDoc {
        let Namespace {
            keep,
            slots,
            ref notify,
        } = *settings;
        let nobody = || NotifyListDoc::Many(Vec::new());
        NamespaceDoc {
            name: Some(name.to_owned()),
            keep,
            slots,
            notify: (notify.as_deref())
                .map(|list| NotifyListDoc::from_list(list).unwrap_or_else(nobody)),
        }
    }
}
