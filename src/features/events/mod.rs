//! Gives users access to the event log: the event stream, the list of the latest changes, and `presenced watch`.

mod client;
mod command;
mod feed;
mod merge;
mod pages;
mod routes;
mod wire;

pub use command::Watch;

use crate::features::context::FeatureContext;
use crate::runtime::ShutdownStage;
use feed::Feed;
use routes::EventsState;

pub fn start(context: &mut FeatureContext) {
    let feed = Feed::new(context.store.clone());
    context.supervisor.spawn(ShutdownStage::Intake, "feed", |task| feed.clone().run(task));
    context.add_routes(routes::routes(), EventsState { api: context.api.clone(), feed });
}
