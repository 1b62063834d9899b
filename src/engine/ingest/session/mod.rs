//! The ingest session at the broker: how it is opened and subscribed, and what tells how far it has been read.
//!
//! [`SessionManager::open`] connects, records a possible restart of the broker (`restarts`), tests what the broker
//! supports (`trial`), chooses the subscriptions (`plan`), joins the other daemons, and subscribes. While the
//! connection lasts, the listener drives the watermark probes (`probes`), the replay of retained messages
//! (`replay`) and the pending acknowledgements (`acks`).

mod acks;
mod plan;
mod probes;
mod replay;
mod restarts;
mod trial;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use tokio::time::timeout;

pub use acks::PendingAcks;
pub use plan::{SubscriptionPlan, fit_filter, shared_filter, watermark_topic};

use super::dialects::TopicRouter;
use crate::engine::store::Store;
use crate::engine::watermark::{IngestMonitor, Membership};
use crate::model::ConnectionDoubt;
use crate::mqtt::{Abilities, Broker, Connection, Grant, MqttError, Qos, Session, Subscription, Version};
use crate::runtime::logging::LogThrottle;
use crate::runtime::settings::Settings;
use plan::is_shared;
use probes::Probes;
use replay::Replay;
use restarts::RestartDetector;
use trial::{Trial, TrialSetup};

/// In MQTT 3.1.1 a broker can refuse a message only by closing the connection. When this many connections in a row
/// end with no probe answered, the watermark topic counts as forbidden.
const MAX_UNANSWERED_CONNECTIONS: usize = 3;
/// How long a new session stays open while Redis has not recorded that the old one was missing.
const RECORDING_TIMEOUT: Duration = Duration::from_millis(250);

/// Opens and closes the ingest connection, and remembers what earlier connections showed about the broker.
pub struct SessionManager {
    broker: Broker,
    store: Store,
    membership: Membership,
    router: Arc<TopicRouter>,
    settings: Settings,
    restarts: RestartDetector,
    /// The trial result that the last connection relied on, if that connection worked. It saves another trial.
    confirmed: Option<(Version, Trial)>,
    /// Why the last connection could not use shared subscriptions.
    sharing_failure: Option<String>,
    /// How many connections in a row have ended with no probe answered.
    unanswered_connections: usize,
    /// What was last logged about the broker.
    last_logged: String,
    downgrade_warning: LogThrottle,
}

/// A connection on which the subscriptions have been sent, though perhaps not yet answered.
pub struct IngestSession {
    pub connection: Connection,
    pub plan: SubscriptionPlan,
    pub probes: Probes,
    pub replay: Replay,
    trial: Trial,
}

impl SessionManager {
    pub fn new(
        broker: Broker,
        store: Store,
        membership: Membership,
        router: Arc<TopicRouter>,
        settings: &Settings,
    ) -> Self {
        Self {
            broker,
            store,
            membership,
            router,
            settings: settings.clone(),
            restarts: RestartDetector::new(settings),
            confirmed: None,
            sharing_failure: None,
            unanswered_connections: 0,
            last_logged: String::new(),
            downgrade_warning: LogThrottle::default(),
        }
    }

    pub async fn open(&mut self, monitor: &IngestMonitor) -> anyhow::Result<IngestSession> {
        let session = Session::Persistent(self.settings.mqtt.session_expiry.duration());
        let (broker, client_id) = (self.broker.clone(), self.client_id());
        let mut connection = broker.connect(&client_id, session).await?;
        if connection.session_present() {
            self.record_lost_connections(true).await?;
        } else {
            // A missing session may be the only sign that the broker has restarted. Unless Redis records that at once, the
            // new session is ended. If this daemon died, its next run would otherwise find it and suspect nothing.
            let mut recording = pin!(self.record_lost_connections(false));
            let early = timeout(RECORDING_TIMEOUT, &mut recording).await;
            if !matches!(early, Ok(Ok(()))) {
                broker.end_session(connection, &client_id).await?;
                match early {
                    Ok(failure) => failure?,
                    Err(_) => recording.await?,
                }
                connection = broker.connect(&client_id, session).await?;
            }
        }
        self.subscribe(connection, monitor).await
    }

    /// Records in Redis that devices may have disconnected unnoticed while we were away. This runs before any
    /// message is read, so that every message of the new connection counts as later evidence.
    async fn record_lost_connections(&mut self, session_present: bool) -> anyhow::Result<()> {
        let absence = self.store.absence(&self.membership.identity).await?;
        let uptime = if session_present { self.broker_uptime().await } else { None };
        let Some(doubt) = self.restarts.connected(session_present, absence, uptime) else { return Ok(()) };
        self.store.doubt_connections(doubt).await?;
        self.restarts.recorded();
        let cause = match doubt {
            ConnectionDoubt::BrokerRestart { .. } => "the broker may have restarted",
            ConnectionDoubt::MissedLog => "lines of Mosquitto's log have expired unread",
            ConnectionDoubt::Reconnect => return Ok(()),
        };
        tracing::info!("{cause}; each connected device has one timeout to show that it is there");
        Ok(())
    }

    /// The broker is asked only if devices' connections are tracked, since nothing else depends on its uptime.
    async fn broker_uptime(&self) -> Option<Duration> {
        self.router.routes().iter().find(|route| route.ordered)?;
        trial::uptime(&self.broker, &self.trial_client_id()).await
    }

    async fn subscribe(
        &mut self,
        mut connection: Connection,
        monitor: &IngestMonitor,
    ) -> anyhow::Result<IngestSession> {
        let abilities = *connection.abilities();
        let plan = SubscriptionPlan::new(&self.router.routes(), &self.settings, &abilities)?;
        let trial = match self.confirmed.take() {
            Some((version, trial)) if version == abilities.version && connection.session_present() => trial,
            _ => self.run_trial(&plan, abilities.version).await,
        };
        let plan = match (&self.sharing_failure, trial.sharing_works) {
            (Some(reason), _) => plan.without_sharing(reason),
            (_, Some(false)) => plan.without_sharing("a message did not come back through one"),
            // Shared subscriptions are not part of MQTT 3.1.1, so they are used there only if the trial showed that
            // they work.
            (_, None) if abilities.version == Version::V3 => plan.without_sharing("they could not be tried"),
            _ => plan,
        };
        self.log_plan(&plan, &abilities);

        let previous = self.membership.join_with(monitor, plan.record()).await?;
        if connection.session_present() {
            for filter in plan.outdated(&previous, trial.keeps_retain_option) {
                connection.unsubscribe(&filter)?;
            }
        }
        connection.subscribe(&plan.subscriptions)?;
        connection.subscribe(&[Subscription::live(&plan.probe_filter)])?;
        let mut probes = Probes::new(plan.probe_topic.clone(), trial.watermark_returns);
        if abilities.version == Version::V3 && connection.session_present() {
            probes.wait_out_backlog();
        }
        if self.unanswered_connections >= MAX_UNANSWERED_CONNECTIONS {
            probes.forbid();
        }
        Ok(IngestSession { connection, probes, replay: Replay::new(&plan, trial.keeps_retain_option), plan, trial })
    }

    /// Handles the broker's answer to a subscription. An error ends the connection.
    pub fn check_grant(&mut self, session: &mut IngestSession, filter: &str, grant: Grant) -> anyhow::Result<()> {
        match grant {
            Grant::Accepted(Qos::AtLeastOnce) => {}
            Grant::Accepted(Qos::AtMostOnce) => {
                if self.downgrade_warning.should_log().is_some() {
                    tracing::warn!(
                        filter,
                        "the broker grants only QoS 0, so it keeps no messages for a daemon that is away or behind"
                    );
                }
            }
            Grant::Refused(reason) if is_shared(filter) => {
                return Err(self.give_up_sharing(format!("the broker refused {filter} ({reason})")));
            }
            Grant::Refused(_) if filter == session.plan.probe_filter => session.probes.forbid(),
            Grant::Refused(reason) => {
                bail!("the broker refused a subscription to {filter} ({reason}); allow it in the broker's ACL")
            }
        }
        Ok(())
    }

    /// Fails if pings are about to replace probes while nothing has shown that shared subscriptions deliver. Pings
    /// are answered either way, so the daemon would otherwise become ready without receiving any report.
    pub fn check_ping_fallback(&mut self, session: &IngestSession) -> anyhow::Result<()> {
        let is_proven = session.trial.sharing_works == Some(true) || session.probes.any_returned();
        if session.plan.shares() && !is_proven && session.probes.needs_pings() {
            return Err(self.give_up_sharing("the watermark did not come back through one".into()));
        }
        Ok(())
    }

    /// Records that an open connection has failed. `worked` means that it had produced a checkpoint.
    pub fn lost(&mut self, session: &IngestSession, worked: bool) {
        if worked {
            // The next connection gives shared subscriptions and probes another chance.
            (self.sharing_failure, self.unanswered_connections) = (None, 0);
            self.confirmed =
                session.trial.watermark_returns.then_some((session.connection.abilities().version, session.trial));
        } else if session.probes.all_unanswered() {
            self.unanswered_connections += 1;
        }
    }

    /// Records why a connection ended or could not be opened, since a closed port indicates a restart of the broker.
    pub fn note_failure(&mut self, error: &anyhow::Error) {
        self.restarts.failed(error.downcast_ref().is_some_and(MqttError::is_connection_refused));
    }

    /// With `end_session`, the broker stops keeping messages for us.
    pub async fn close(&self, session: IngestSession, end_session: bool) -> anyhow::Result<()> {
        Ok(match end_session {
            true => self.broker.end_session(session.connection, &self.client_id()).await,
            false => session.connection.close().await,
        }?)
    }

    fn client_id(&self) -> String {
        self.membership.ingest_client_id(&self.settings.instance)
    }

    fn trial_client_id(&self) -> String {
        format!("{}-{}-trial", self.settings.mqtt.group, self.settings.instance)
    }

    fn give_up_sharing(&mut self, reason: String) -> anyhow::Error {
        anyhow!("connecting again without shared subscriptions: {}", self.sharing_failure.insert(reason))
    }

    async fn run_trial(&self, plan: &SubscriptionPlan, version: Version) -> Trial {
        let (group, name) = (self.settings.mqtt.group.as_str(), format!("{}-trial", self.settings.instance));
        let setup = TrialSetup {
            client_id: self.trial_client_id(),
            topic: watermark_topic(group, &name, version),
            group: plan.shares().then_some(group),
            tries_retain_option: plan.tracks_retain_flag(),
        };
        Trial::run(&self.broker, &setup).await
    }

    /// Logs how we use the broker, whenever that changes.
    fn log_plan(&mut self, plan: &SubscriptionPlan, abilities: &Abilities) {
        let sharing = match &plan.unshared {
            None => "with shared subscriptions".into(),
            Some(reason) => format!("without shared subscriptions ({reason}), so each daemon receives every report"),
        };
        let description = format!("using {} {sharing}", abilities.version);
        if std::mem::replace(&mut self.last_logged, description) == self.last_logged {
            return;
        }
        tracing::info!("{}", self.last_logged);
        if let Some(limit) = abilities.max_slashes.filter(|_| !plan.too_deep.is_empty()) {
            let filters = plan.too_deep.join(", ");
            tracing::warn!(
                "the broker allows {limit} slashes in a topic, so nothing can be sent or heard on {filters}"
            );
        }
        let wanted = self.settings.mqtt.session_expiry.duration().as_secs();
        if let Some(seconds) = abilities.session_expiry.filter(|&seconds| u64::from(seconds) < wanted) {
            tracing::warn!("the broker keeps our session for {seconds} s, which is less than mqtt.session_expiry");
        }
    }
}
