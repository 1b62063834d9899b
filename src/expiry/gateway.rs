//! Takes a gateway's children offline with it.
//!
//! Children lie in other partitions, so no one script can reach them. Following the log, with a
//! position like a hook's, makes sure that it happens whichever process dies in between.

use foldhash::HashMap;

use crate::dispatch::Hook;
use crate::fleet::Fleet;
use crate::presence::{Event, EventKind, Evidence, Key, Millis, Reason, Signal};
use crate::store::Store;

pub struct GatewayFollower {
    pub store: Store,
    pub fleet: Fleet,
}

impl Hook for GatewayFollower {
    const NAME: &'static str = "gateway";

    async fn handle(&mut self, events: &[Event]) -> anyhow::Result<()> {
        // Disabling a gateway's entry says nothing about the devices behind it.
        let is_loss = |event: &&Event| event.kind == EventKind::Offline && event.reason != Reason::Disabled;
        let lost: HashMap<&str, Millis> =
            events.iter().filter(is_loss).map(|event| (&*event.device, event.at())).collect();
        if lost.is_empty() {
            return Ok(());
        }
        self.fleet.caught_up().await?;
        let mut orphans = Vec::new();
        self.fleet.index().children_of(lost.keys().copied(), |child, entry| {
            if let Some(gateway) = entry.gateway.filter(|_| entry.reachable) {
                let evidence = Evidence::GatewayDown { at: lost[gateway.as_str()] };
                let signal = Signal::new(Key::trusted(child), entry.product.clone(), evidence);
                orphans.push(Signal { via: Some(gateway.clone()), ..signal });
            }
        });
        self.store.apply(Vec::new(), orphans).await.into_result()?;
        Ok(())
    }
}
