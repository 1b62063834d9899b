//! Counts devices by product and by chosen attributes for `/metrics`, in a bounded number of series.

use std::cmp::Reverse;
use std::time::Duration;

use itertools::Itertools;

use crate::engine::fleet::{Counts, Group, Grouping, Index};
use crate::features::context::FeatureContext;
use crate::model::{Selector, Status};
use crate::runtime::ShutdownStage;
use crate::runtime::settings::MetricSettings;

/// Counting by an attribute reads the whole index, so it is not done for each scrape or each event.
const SPACING: Duration = Duration::from_secs(2);
/// Stands for all the groups beyond the limit.
const OTHER: &str = "(other)";

pub fn start(context: &mut FeatureContext) {
    let (metrics, fleet, mut log) = (context.metrics, context.fleet.clone(), context.store.watch_log());
    let MetricSettings { attributes, max_groups } = context.settings.metrics.clone();
    let by_product = metrics.table("product_devices", "Devices by product and status", ["product", "status"]);
    let labels = ["attribute", "value", "status"];
    let by_attribute = metrics.table("attribute_devices", "Devices by the value of an attribute and status", labels);
    if max_groups == 0 {
        return;
    }
    let count = move |index: &Index| {
        let products = index.products().map(|key| Group { value: Some(key), counts: index.counts(Some(key)) });
        by_product.replace(rows(products, max_groups).map(|(product, status, count)| ([product, status], count)));
        let groups = attributes.iter().unique().flat_map(|name| {
            let groups = index.groups(&Selector::default(), Grouping::Attribute(name));
            rows(groups, max_groups).map(|(value, status, count)| ([name.as_str(), value, status], count))
        });
        by_attribute.replace(groups.collect_vec());
    };
    context.supervisor.spawn(ShutdownStage::Intake, "group metrics", |task| async move {
        while let Some(caught_up) = task.wait(fleet.caught_up()).await {
            tokio::task::block_in_place(|| count(&fleet.index()));
            if !task.sleep(SPACING).await || (caught_up.is_ok() && task.wait(log.moved()).await.is_none()) {
                break;
            }
        }
        Ok(())
    });
}

/// A value, a status and a count for each of the largest groups, and for the others together.
fn rows<'a>(groups: impl Iterator<Item = Group<'a>>, limit: usize) -> impl Iterator<Item = (&'a str, &'a str, u64)> {
    let mut all = Counts::default();
    let groups = groups.inspect(|group| all = all + group.counts);
    let largest = groups.k_smallest_relaxed_by_key(limit, |group| (Reverse(group.counts.total()), group.value));
    let largest = largest.collect_vec();
    let listed = largest.iter().fold(Counts::default(), |sum, group| sum + group.counts);
    let others =
        (all != listed).then(|| Status::ALL.map(|status| (OTHER, status.name(), all.of(status) - listed.of(status))));
    let of_group = |Group { value, counts }| {
        Status::ALL.map(|status| (value.unwrap_or_default(), status.name(), counts.of(status)))
    };
    largest.into_iter().map(of_group).chain(others).flatten()
}
