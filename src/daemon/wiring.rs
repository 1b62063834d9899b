//! Builds the engine, the outbox and the API once Redis is open, and hands each task its inputs.

use std::sync::Arc;

use tokio::time::Instant;

use super::startup::Opened;
use super::{Components, features};
use crate::engine::dispatch::{Dispatcher, Hook, Trimmer};
use crate::engine::expiry::{GatewayHook, Subscriber, Sweep};
use crate::engine::fleet::{Fleet, IndexUpdater};
use crate::engine::ingest::{Ingest, NoisyDevices};
use crate::engine::leases::Leases;
use crate::engine::watermark::{self, IngestMonitor, Membership};
use crate::features::context::FeatureContext;
use crate::http::{ApiState, Server, Streams};
use crate::mqtt::Publisher;
use crate::notify::{Outbox, Sender, Transport};
use crate::runtime::settings::Settings;
use crate::runtime::{ShutdownStage, Supervisor};

/// The names of all consumers of the event log: the engine's own hook and those of the features.
pub fn hooks(settings: &Settings) -> Vec<&'static str> {
    [vec![GatewayHook::NAME], features::hooks(settings)].concat()
}

pub fn start(
    components: &Components,
    opened: Opened,
    monitor: &IngestMonitor,
    server: &Server,
    supervisor: &mut Supervisor,
) {
    let Components { settings, metrics, broker, router, .. } = components;
    let Opened { store, membership, announces_expiry } = opened;

    let (leases, keeper) = Leases::new(store.clone(), membership.identity.clone(), monitor.clone(), metrics);
    supervisor.spawn(ShutdownStage::Support, "leases", |task| keeper.run(task));
    let (publisher, publishing) = Publisher::new(broker.clone(), membership.outbound_client_id(&settings.instance));
    supervisor.spawn(ShutdownStage::Support, "publisher", |task| publishing.run(task));
    let fleet = Fleet::new(store.clone(), metrics);
    supervisor.spawn(ShutdownStage::Support, "index", |task| IndexUpdater::new(fleet.clone(), metrics).run(task));
    supervisor.spawn(ShutdownStage::Support, "copy rules", |task| fleet.clone().follow_copy_rules(task));
    let trimmer = Trimmer::new(store.clone(), leases.clone(), settings.events.clone(), metrics);
    supervisor.spawn(ShutdownStage::Intake, "trimmer", |task| trimmer.run(task));

    supervisor.spawn(ShutdownStage::Support, "activity", |task| store.clone().write_activity_journal(task));

    let outbox = Outbox { store: store.clone(), settings: settings.delivery.clone() };
    let transport = Transport::new(settings, publisher.clone(), router.clone(), components.mailer.clone());
    let sender = Sender::new(outbox.clone(), transport.clone(), metrics);
    supervisor.spawn(ShutdownStage::Delivery, "outbox", |task| sender.run(monitor.clone(), task));

    let api = Arc::new(ApiState {
        settings: settings.clone(),
        store: store.clone(),
        fleet: fleet.clone(),
        monitor: monitor.clone(),
        router: router.clone(),
        noisy: NoisyDevices::new(metrics),
        streams: Streams::new(server.closing.clone(), metrics),
        access: server.access.subscribe(),
        directory: Default::default(),
    });
    let mut context = FeatureContext {
        dispatcher: Dispatcher::new(store.clone(), leases.clone(), metrics),
        monitor: monitor.clone(),
        router: router.clone(),
        routes: Default::default(),
        payloads: Default::default(),
        settings,
        metrics,
        supervisor,
        store,
        fleet,
        leases,
        publisher,
        outbox,
        transport,
        api,
    };
    features::start(&mut context);
    start_ingest(&mut context, components, membership);
    start_expiry(&mut context, announces_expiry);
    server.open_api(context.api, context.routes);
}

fn start_ingest(context: &mut FeatureContext, components: &Components, membership: Membership) {
    let Components { settings, metrics, broker, router, .. } = components;
    let FeatureContext { supervisor, store, monitor, leases, fleet, publisher, payloads, api, .. } = context;
    let ingest = Ingest {
        broker: broker.clone(),
        router: router.clone(),
        publisher: publisher.clone(),
        store: store.clone(),
        fleet: fleet.clone(),
        leases: leases.clone(),
        membership: membership.clone(),
        monitor: monitor.clone(),
        payloads: payloads.clone(),
        noisy: api.noisy.clone(),
    };
    ingest.start(settings, metrics, supervisor);
    watermark::start(membership, monitor.clone(), broker.clone(), metrics, supervisor);
}

fn start_expiry(context: &mut FeatureContext, announces_expiry: bool) {
    let FeatureContext { settings, metrics, supervisor, store, fleet, monitor, leases, .. } = context;
    let origin = Instant::now();
    for partition in store.partitions() {
        let sweep = Sweep { store: store.clone(), leases: leases.clone(), monitor: monitor.clone(), partition, origin };
        supervisor.spawn(ShutdownStage::Intake, &format!("sweep {partition}"), |task| sweep.run(task));
    }
    let subscriber = Subscriber::new(
        store.clone(),
        fleet.clone(),
        leases.clone(),
        monitor.clone(),
        settings.expiry.clone(),
        metrics,
    );
    if settings.expiry.subscribe && announces_expiry {
        supervisor.spawn(ShutdownStage::Intake, "subscriber", |task| subscriber.run(task));
    }
    context.add_hook(GatewayHook { store: context.store.clone(), fleet: context.fleet.clone() });
}
