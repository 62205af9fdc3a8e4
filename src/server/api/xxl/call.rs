//! What every handler here is given.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use quorate_engine::State;

use super::StatedGroups;
use super::envelope::Version;
use super::groups::Groups;
use super::parameters::Parameters;
use crate::server::api::context::RequestContext;
use crate::server::api::error::{Error, Result};

#[derive(Clone)]
pub(super) struct Call {
    pub context: Arc<RequestContext>,
    pub version: Version,
    pub parameters: Arc<Parameters>,
    stated: StatedGroups,
}

impl<S: Send + Sync> FromRequest<S> for Call {
    type Rejection = Error;

    async fn from_request(mut request: Request, state: &S) -> Result<Call> {
        let given = request.extensions_mut();
        let (Some(context), Some(version), Some(stated)) =
            (given.get().cloned(), given.remove(), given.remove())
        else {
            return Err(Error::bad_token());
        };
        let parameters = Arc::new(Parameters::from_request(request, state).await?);
        Ok(Call {
            context,
            version,
            parameters,
            stated,
        })
    }
}

impl Call {
    /// Works on the caller's apps and their jobs.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl for<'a> FnOnce(&Call, &'a State, &Groups<'a>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let call = self.clone();
        let reading = (self.context).read(move |context, state| {
            work(&call, state, &Groups::new(context, state, &call.stated)?)
        });
        reading.await
    }
}
