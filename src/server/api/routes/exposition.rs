//! Prometheus's text format.

use std::fmt;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue, text};
use prometheus_client::metrics::MetricType::{self, Gauge};
use prometheus_client::registry::Registry;
use quorate_api::wire::ProblemCode;
use quorate_model::Span;

use crate::server::api::error::{Error, Result};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn page(metrics: impl Collector) -> Result<Response> {
    let (mut registry, mut body) = (Registry::default(), String::new());
    registry.register_collector(Box::new(metrics));
    text::encode_registry(&mut body, &registry)
        .map_err(|error| Error::new(ProblemCode::Internal, error))?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], body).into_response())
}

pub(super) struct Exposition<'a>(pub DescriptorEncoder<'a>);

impl Exposition<'_> {
    pub(super) fn gauge(
        &mut self,
        name: &str,
        help: &str,
        value: impl EncodeGaugeValue,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, Gauge)?;
        metric.encode_gauge(&value)
    }

    /// A counter's samples are written as a gauge's are. The encoder's own way is OpenMetrics',
    /// where only the samples end in `_total`, and Prometheus's format takes those for untyped.
    pub(super) fn family<const LABELS: usize>(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'static str, String); LABELS], impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        for (labels, value) in series {
            family.encode_family(&labels)?.encode_gauge(&value)?;
        }
        Ok(())
    }
}

pub(super) fn seconds(span: Span) -> f64 {
    span.0 as f64 / 1000.0
}
