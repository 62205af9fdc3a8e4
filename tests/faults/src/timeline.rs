//! One page that shows a trial: its faults, who led, and how late each due time started.

use std::collections::BTreeSet;

use checker::Report;
use quorate_model::{Span, Time};

use crate::trial::{NodeState, Record};
use crate::{Plan, lateness};

const LEFT: f64 = 90.0;
const WIDTH: f64 = 1100.0;
const ROW: f64 = 20.0;
/// The height of a tenfold step in lateness.
const DECADE: f64 = 44.0;

const STYLE: &str = "body { font: 15px system-ui, sans-serif; margin: 2em auto; max-width: 1220px; color: #222 }
svg { width: 100%; font-size: 12px } pre { white-space: pre-wrap; font-size: 13px }
td { padding: 1px 16px 1px 0 } line { stroke: #ddd } circle { fill: #1f5fa8; opacity: .5 }
.fault { fill: #c2452d } .shade { fill: #c2452d; opacity: .07 } .heading { font-weight: bold }
.leader { fill: #1f5fa8 } .follower { fill: #b9d2ec } .no-quorum { fill: #e9a820 } .silent { fill: #eee }";

const NODE_STATES: [(NodeState, &str); 4] = [
    (NodeState::Leader, "leader"),
    (NodeState::Follower, "follower"),
    (NodeState::NoQuorum, "no-quorum"),
    (NodeState::Silent, "silent"),
];

struct Chart<'a> {
    record: &'a Record,
    length: Span,
    /// How far down it has been drawn.
    y: f64,
    svg: String,
}

pub fn page(plan: &Plan, record: &Record, report: &Report) -> String {
    let ends = record.samples.iter().map(|sample| sample.to);
    let mut chart = Chart {
        record,
        length: (ends.max().unwrap_or_default() - record.began).max(Span(1)),
        y: 0.0,
        svg: String::new(),
    };
    chart.faults();
    chart.nodes();
    chart.lateness();
    chart.axis();
    let mut faults: Vec<_> = record.history.faults.iter().collect();
    faults.sort_by_key(|fault| fault.from);
    let seconds = |time: Time| (time - record.began).0 as f64 / 1000.0;
    let rows = faults.iter().map(|fault| {
        let (from, to, detail) = (
            seconds(fault.from),
            seconds(fault.to),
            escape(&fault.detail),
        );
        format!(
            "<tr><td>{from:.1}s to {to:.1}s<td>{}<td>{detail}\n",
            fault.kind
        )
    });
    let title = format!(
        "Seed {}, {} nodes, from {}",
        plan.seed, plan.nodes, record.began
    );
    format!(
        "<!doctype html><html lang=en><meta charset=utf-8><title>{title}</title><style>{STYLE}</style>\n\
         <h1>{title}</h1><pre>{}</pre>\n<svg viewBox='0 0 {} {}'>{}</svg>\n\
         <h2>Faults</h2><table>{}</table>\n",
        escape(&report.to_string()),
        LEFT + WIDTH + 20.0,
        chart.y,
        chart.svg,
        rows.collect::<String>(),
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

impl Chart<'_> {
    fn x(&self, time: Time) -> f64 {
        LEFT + WIDTH * (time - self.record.began).0 as f64 / self.length.0 as f64
    }

    fn text(&mut self, x: f64, y: f64, class: &str, text: &str) {
        self.svg += &format!("<text x='{x:.1}' y='{y:.1}' class='{class}'>{text}</text>\n");
    }

    fn bar(&mut self, (from, to): (f64, f64), height: f64, class: &str, title: &str) {
        let (y, width, title) = (self.y, (to - from).max(0.0) + 0.6, escape(title));
        self.svg += &format!(
            "<rect x='{from:.1}' y='{y:.1}' width='{width:.1}' height='{height}' class='{class}'>\
             <title>{title}</title></rect>\n"
        );
    }

    fn heading(&mut self, text: &str) {
        self.y += 1.8 * ROW;
        self.text(0.0, self.y - 8.0, "heading", text);
    }

    fn row(&mut self, label: &str, bars: Vec<(Time, Time, &str, &str)>) {
        self.text(0.0, self.y + 12.0, "", label);
        for (from, to, class, title) in bars {
            self.bar((self.x(from), self.x(to)), ROW - 4.0, class, title);
        }
        self.y += ROW;
    }

    fn faults(&mut self) {
        self.heading("Faults");
        let faults = &self.record.history.faults;
        for kind in BTreeSet::from_iter(faults.iter().map(|fault| &fault.kind)) {
            let own = faults.iter().filter(|fault| fault.kind == *kind);
            let bars = own.map(|fault| (fault.from, fault.to, "fault", &*fault.detail));
            self.row(kind, bars.collect());
        }
    }

    fn nodes(&mut self) {
        self.heading("Nodes");
        self.y -= ROW;
        for (place, (_, word)) in NODE_STATES.into_iter().enumerate() {
            let x = LEFT + 110.0 * place as f64;
            self.bar((x, x + 14.0), 14.0, word, "");
            self.text(x + 20.0, self.y + 12.0, "", &word.replace('-', " "));
        }
        self.y += ROW;
        let samples = &self.record.samples;
        for node in BTreeSet::from_iter(samples.iter().map(|sample| &sample.node)) {
            let own = samples.iter().filter(|sample| sample.node == *node);
            let bars = own.filter_map(|sample| {
                let (_, word) = NODE_STATES
                    .iter()
                    .find(|each| each.0 == sample.node_state)?;
                Some((sample.from, sample.to, *word, *word))
            });
            self.row(node, bars.collect());
        }
    }

    fn lateness(&mut self) {
        self.heading("From each due time to its first start, waits for an earlier run included");
        let (history, height) = (&self.record.history, 5.0 * DECADE);
        for fault in &history.faults {
            self.bar(
                (self.x(fault.from), self.x(fault.to)),
                height,
                "shade",
                &fault.kind,
            );
        }
        self.y += height;
        for (step, label) in ["1ms", "10ms", "100ms", "1s", "10s"]
            .into_iter()
            .enumerate()
        {
            let (y, right) = (self.y - DECADE * step as f64, LEFT + WIDTH);
            self.svg += &format!("<line x1='{LEFT}' x2='{right}' y1='{y}' y2='{y}'/>\n");
            self.text(0.0, y + 4.0, "", label);
        }
        for first in lateness::first_starts(history) {
            let (job, due, late) = (&first.job, first.due, first.started - first.due);
            let (x, rise) = (self.x(due), DECADE * (late.0.max(1) as f64).log10());
            let y = self.y - rise.min(height);
            self.svg += &format!(
                "<circle cx='{x:.1}' cy='{y:.1}' r='2.5'><title>{job} at {due}: {late}</title></circle>\n"
            );
        }
    }

    fn axis(&mut self) {
        self.y += ROW;
        let step = Span::seconds(self.length.0.div_ceil(120_000) * 10);
        for offset in (0..self.length.0).step_by(step.0 as usize).map(Span) {
            let x = self.x(self.record.began + offset);
            self.text(x, self.y, "", &format!("{}s", offset.0 / 1000));
        }
        self.y += ROW;
    }
}
