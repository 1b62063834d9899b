//! Prints what the daemon announces over MQTT, a line for each transition and for each incident.

use std::collections::HashSet;
use std::time::SystemTime;

use serde::Deserialize;

use crate::model::Key;
use crate::mqtt::{Broker, Connection, Incoming, MqttError, Session, Subscription};
use crate::runtime::Retry;
use crate::terminal::output;
use crate::tools::simulate::SimulatedFleet;

const TOPIC: &str = "/message/device/";

/// The daemon's message about a transition. Its texts are parsed as keys, which cannot hold terminal control
/// characters.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Announcement {
    device_key: Key,
    meta: Meta,
}

#[derive(Deserialize)]
struct Meta {
    reason: Key,
}

/// The daemon's message about an alarm or an incident.
#[derive(Deserialize)]
struct Notice {
    #[serde(rename = "type")]
    kind: String,
    data: NoticeData,
}

#[derive(Deserialize)]
struct NoticeData {
    summary: String,
}

enum News {
    Transition(&'static str, Announcement),
    Incident(String),
}

pub(super) struct TransitionPrinter<'a> {
    broker: &'a Broker,
    connection: Connection,
}

impl<'a> TransitionPrinter<'a> {
    pub async fn subscribe(broker: &'a Broker) -> Result<Self, MqttError> {
        let session = Session::Persistent(std::time::Duration::from_secs(60));
        let mut connection = broker.connect("presenced-demo", session).await?;
        let topics = [format!("{TOPIC}online"), format!("{TOPIC}offline"), "alarms/critical".into()];
        connection.subscribe(&topics.map(Subscription::live))?;
        connection.exchange().await?;
        Ok(Self { broker, connection })
    }

    /// The first online events of the fleet are summed up in one line, so that the welcome text stays on the screen.
    pub async fn print(mut self, fleet: &SimulatedFleet) -> anyhow::Result<()> {
        let mut awaited: HashSet<_> = fleet.members().map(|member| fleet.key(member)).collect();
        loop {
            let line = match self.next().await {
                News::Incident(summary) => format!("INCIDENT {summary}"),
                News::Transition(state, Announcement { device_key, meta }) => match awaited.remove(device_key.as_str())
                {
                    false => format!("{state:<7}  {device_key:<12}  {}", meta.reason),
                    true if awaited.is_empty() => {
                        format!("{state:<7}  all {} simulated devices", fleet.members().len())
                    }
                    true => continue,
                },
            };
            output::line(format!("{}  {line}", humantime::format_rfc3339_seconds(SystemTime::now())))?;
        }
    }

    async fn next(&mut self) -> News {
        let mut retry = Retry::new("follow the transitions");
        loop {
            match self.receive().await {
                Ok(Some(news)) => return news,
                Ok(None) => {}
                Err(error) => {
                    tokio::time::sleep(retry.delay_after(error)).await;
                    if let Ok(again) = Self::subscribe(self.broker).await {
                        *self = again;
                    }
                }
            }
        }
    }

    async fn receive(&mut self) -> Result<Option<News>, MqttError> {
        let Incoming::Message(message) = self.connection.find(Some).await? else { return Ok(None) };
        if let Ok(Notice { kind, data }) = serde_json::from_slice(&message.payload) {
            return Ok(kind.starts_with("incident.").then_some(News::Incident(data.summary)));
        }
        let state = if message.topic.ends_with(b"online") { "online" } else { "offline" };
        Ok(serde_json::from_slice(&message.payload).ok().map(|announcement| News::Transition(state, announcement)))
    }
}
