//! The registry behind `/metrics`. Each component registers its own metrics when it is built.

use std::sync::{Arc, Mutex};

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use super::lock;

/// A shared handle to the Prometheus registry, with which components create their metrics. Names get the prefix
/// `presenced_`, and counters the suffix `_total`.
#[derive(Clone)]
pub struct Metrics(Arc<Mutex<Registry>>);

impl Default for Metrics {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Registry::with_prefix("presenced"))))
    }
}

/// A family of metrics with one label. The label's values are `'static`, so that they come from the code and devices
/// cannot create new time series.
#[derive(Clone)]
pub struct Labelled<M> {
    label: &'static str,
    family: Family<[(&'static str, &'static str); 1], M>,
}

impl<M: Default + Clone> Labelled<M> {
    /// The metric for one value of the label, created on first use.
    pub fn with(&self, value: &'static str) -> M {
        self.family.get_or_create_owned(&[(self.label, value)])
    }
}

/// Gauges whose labels come from the fleet. Whoever fills it must limit the number of rows.
#[derive(Clone)]
pub struct GaugeTable<const N: usize> {
    registry: Metrics,
    labels: [&'static str; N],
    family: Family<Vec<(&'static str, String)>, Gauge>,
}

impl<const N: usize> GaugeTable<N> {
    /// Replaces all rows at once. Rows with the same labels are added up.
    pub fn replace<'a>(&self, rows: impl IntoIterator<Item = ([&'a str; N], u64)>) {
        let _no_scrape_meanwhile = lock(&self.registry.0);
        self.family.clear();
        for (values, number) in rows {
            let labels = self.labels.into_iter().zip(values.map(str::to_owned)).collect();
            self.family.get_or_create(&labels).inc_by(number as i64);
        }
    }
}

impl Metrics {
    pub fn table<const N: usize>(&self, name: &str, help: &str, labels: [&'static str; N]) -> GaugeTable<N> {
        GaugeTable { registry: self.clone(), labels, family: self.register(name, help, Family::default()) }
    }

    pub fn counter(&self, name: &str, help: &str) -> Counter {
        self.register(name, help, Counter::default())
    }

    pub fn gauge(&self, name: &str, help: &str) -> Gauge {
        self.register(name, help, Gauge::default())
    }

    /// Registers a family of counters. Those for `values` are exported as zero at once, so that their first increase
    /// shows in a Prometheus `rate()`.
    pub fn counters(&self, name: &str, help: &str, label: &'static str, values: &[&'static str]) -> Labelled<Counter> {
        let counters = Labelled { label, family: self.register(name, help, Family::default()) };
        values.iter().for_each(|value| drop(counters.with(value)));
        counters
    }

    pub fn gauges(&self, name: &str, help: &str, label: &'static str) -> Labelled<Gauge> {
        Labelled { label, family: self.register(name, help, Family::default()) }
    }

    pub fn histogram(&self, name: &str, help: &str, buckets: &[f64]) -> Histogram {
        self.register(name, help, Histogram::new(buckets.iter().copied()))
    }

    /// Renders all metrics in the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &lock(&self.0)).expect("writing to a string cannot fail");
        text
    }

    fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        lock(&self.0).register(name, help, metric.clone());
        metric
    }
}
