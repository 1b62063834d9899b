//! The schedules and the products' use of them, as they were at one moment.

use std::sync::Arc;

use foldhash::HashMap;

use super::wire::{DeviceSchedule, ScheduleSource, ScheduleState};
use crate::engine::fleet::Device;
use crate::engine::store::Store;
use crate::model::{self, Details, Key, Millis, Schedule};
use crate::redis::StoreResult;
use crate::rules::RuleSet;

/// Tells which schedule a device has. Cheap to clone.
#[derive(Clone)]
pub struct Timetable {
    schedules: Arc<RuleSet<Schedule>>,
    /// The name of each product's schedule.
    products: Arc<HashMap<Key, Key>>,
    /// `None` while there is no schedule, since the products are not read then.
    products_revision: Option<i64>,
}

/// The schedule in force for a device.
#[derive(Clone, Copy)]
pub struct Assigned<'a> {
    pub name: &'a Key,
    pub schedule: &'a Schedule,
    pub source: ScheduleSource,
}

impl Timetable {
    /// Reads the products again only if they have changed since `earlier`.
    pub(super) async fn read(
        schedules: Arc<RuleSet<Schedule>>,
        store: &Store,
        earlier: Option<Self>,
    ) -> StoreResult<Self> {
        if schedules.is_empty() {
            return Ok(Self { schedules, products: Arc::default(), products_revision: None });
        }
        let products_revision = Some(store.products_revision().await?);
        let products = match earlier.filter(|earlier| earlier.products_revision == products_revision) {
            Some(earlier) => earlier.products,
            None => {
                let products = store.products().await?.into_iter();
                Arc::new(products.filter_map(|(key, product)| Some((key, product.schedule?))).collect())
            }
        };
        Ok(Self { schedules, products, products_revision })
    }

    pub fn is_empty(&self) -> bool {
        self.schedules.is_empty()
    }

    /// Changes with every write of a schedule or a product, as long as there is any schedule.
    pub fn revision(&self) -> String {
        format!("{} {}", self.schedules.revision, self.products_revision.unwrap_or_default())
    }

    /// When a schedule or a product was last written.
    pub fn changed_at(&self) -> Millis {
        (self.schedules.revision as i64).max(self.products_revision.unwrap_or_default()) / 1000
    }

    pub fn schedules(&self) -> impl Iterator<Item = (&Key, &Schedule)> {
        self.schedules.iter()
    }

    /// Each product that has a schedule, and the name of that.
    pub fn products(&self) -> impl Iterator<Item = (&Key, &Key)> {
        self.products.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Schedule> {
        self.schedules.get(name)
    }

    /// The schedule of a device with this product and these details: its own, or else its product's.
    pub fn of<'a>(&'a self, product: &Key, details: &'a Details) -> Option<Assigned<'a>> {
        let assigned = |name: &'a Key, source| Some(Assigned { name, schedule: self.schedules.get(name)?, source });
        let own = details.schedule().and_then(|name| assigned(name, ScheduleSource::Device));
        own.or_else(|| assigned(self.products.get(product)?, ScheduleSource::Product))
    }

    /// Refuses the name of a schedule that does not exist. The error starts with the field.
    pub fn check_name(&self, name: Option<&Key>) -> Result<(), String> {
        name.filter(|name| self.schedules.get(name).is_none()).map_or(Ok(()), |name| Err(unknown_schedule(name)))
    }

    /// Returns a function that says what a device's schedule means for it now. It works out each schedule only once.
    pub fn describer(&self) -> impl FnMut(&Device) -> DeviceSchedule {
        let (now, mut states) = (model::now(), HashMap::<Key, ScheduleState>::default());
        move |Device { presence, details, .. }| {
            let Some(Assigned { name, schedule, source }) = self.of(&presence.record.product, details) else {
                return DeviceSchedule::default();
            };
            let state = *states.entry(name.clone()).or_insert_with(|| ScheduleState::of(schedule, now));
            DeviceSchedule {
                schedule: Some(name.clone()),
                schedule_source: Some(source),
                expected: !state.open && !presence.record.reachable && presence.record.enabled,
                opens_at: state.opens_at,
                closes_at: state.closes_at,
            }
        }
    }
}

pub fn unknown_schedule(name: &str) -> String {
    format!("schedule: there is no schedule {name:?}; create it first")
}
