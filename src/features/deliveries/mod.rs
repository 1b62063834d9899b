//! The API and the command for the outbox: they list the deliveries that are waiting or parked, and replay or discard
//! them. It also moves them to a channel's new address.

mod channel_changes;
mod command;
mod routes;

pub use command::Deliveries;

use crate::features::alarms::Alarms;
use crate::features::context::FeatureContext;
use crate::features::scenes::Scenes;
use crate::notify::{Outbox, Transport};
use channel_changes::ChannelFollower;

#[derive(Clone)]
struct DeliveriesState {
    outbox: Outbox,
    transport: Transport,
    alarms: Alarms,
    scenes: Scenes,
}

pub fn start(context: &mut FeatureContext, alarms: Alarms, scenes: Scenes) {
    alarms.wake_on_change(channel_changes::WAKEUP);
    scenes.rules.wake_on_change(channel_changes::WAKEUP);
    let state =
        DeliveriesState { outbox: context.outbox.clone(), transport: context.transport.clone(), alarms, scenes };
    context.add_timer("channel follower", ChannelFollower { state: state.clone(), checked: None });
    context.add_routes(routes::routes(), state);
}
