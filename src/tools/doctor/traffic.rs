//! Checks that we may read the devices' topics, by subscribing to them and listening for a while.
//!
//! Mosquitto grants any subscription and then withholds what its ACL forbids, so only a received message proves that a
//! topic can be read. The check publishes no test message there, since that would bring a device online.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::broker::{BrokerTester, disconnect, subscribe};
use super::finding::Finding;
use super::intervals::Sample;
use crate::engine::ingest::{Decoded, fit_filter};
use crate::model::DurationMs;
use crate::mqtt::{Incoming, MqttError, topic};

const CHECK: &str = "subscribing";

#[derive(PartialEq)]
enum TopicState {
    Refused,
    Silent,
    Received,
}

/// `restricted` says that an ACL is known to be in force.
pub async fn listen(tester: &BrokerTester<'_>, period: Duration, restricted: bool, sample: &mut Sample) -> Finding {
    let routes = tester.components.router.routes().into_iter();
    let mut topics: BTreeMap<_, _> = routes
        .filter_map(|route| {
            Some((fit_filter(&route.subscription.filter, &tester.abilities)?.to_owned(), TopicState::Silent))
        })
        .collect();
    if topics.is_empty() {
        return Finding::ok(CHECK, "not used: the ingest section names no topics");
    }
    if let Err(error) = observe(tester, period, &mut topics, sample).await {
        return Finding::failure(CHECK, error, tester.acl_intro()).and(topics.keys().map(acl_line));
    }
    let filters_in = |wanted: TopicState| {
        Vec::from_iter(topics.iter().filter(|(_, topic)| **topic == wanted).map(|(filter, _)| filter.as_str()))
    };
    let (refused, silent, heard) =
        (filters_in(TopicState::Refused), filters_in(TopicState::Silent), filters_in(TopicState::Received));
    let (granted, period) =
        (format!("all {} topics are granted", topics.len()), DurationMs::from_millis(period.as_millis() as u64));
    if !refused.is_empty() {
        let detail = format!("the broker refuses {}", refused.join(", "));
        return Finding::failure(CHECK, detail, tester.acl_intro()).and(refused.iter().map(acl_line));
    }
    let longer = "try again while devices report, or with a longer --listen";
    match (heard.is_empty(), restricted && !silent.is_empty()) {
        (false, false) => Finding::ok(CHECK, format!("{granted}, and messages came on {}", heard.join(", "))),
        (false, true) => {
            let detail =
                format!("messages came on {}; the other topics were quiet, or the ACL hides them", heard.join(", "));
            Finding::unknown(CHECK, detail).and([tester.acl_intro()]).and(silent.iter().map(acl_line))
        }
        (true, false) => Finding::unknown(CHECK, format!("{granted}, but no message came in {period}")).and([longer]),
        (true, true) => {
            let detail = format!("no message came in {period}: devices were quiet, or the ACL hides them");
            Finding::warning(CHECK, detail, longer)
                .and([format!("or {}", tester.acl_intro())])
                .and(silent.iter().map(acl_line))
        }
    }
}

fn acl_line(filter: impl std::fmt::Display) -> String {
    format!("topic read {filter}")
}

/// Updates `topics` and `sample` from what arrives within `period`. The subscriptions are not shared, so they take no
/// message away from a running daemon.
async fn observe(
    tester: &BrokerTester<'_>,
    period: Duration,
    topics: &mut BTreeMap<String, TopicState>,
    sample: &mut Sample,
) -> Result<(), MqttError> {
    let mut connection = tester.connect().await?;
    for (filter, state) in topics.iter_mut() {
        match subscribe(&mut connection, filter).await {
            Err(MqttError::Refused { .. }) => *state = TopicState::Refused,
            outcome => outcome?,
        }
    }
    let (end, mut heard) = (Instant::now() + period, Vec::new());
    while let Ok(incoming) = timeout_at(end, connection.find(Some)).await {
        let Incoming::Message(message) = incoming? else { continue };
        let name = String::from_utf8_lossy(&message.topic);
        if let Some((_, state)) = topics.iter_mut().find(|(filter, _)| topic::overlap(filter, &name)) {
            *state = TopicState::Received;
        }
        tester.components.router.decode(&message, &mut heard);
        for decoded in heard.drain(..) {
            if let Decoded::Signal { signal, payload: Some(_) } = decoded {
                sample.record_report(&signal.device);
            }
        }
    }
    disconnect(connection).await;
    Ok(())
}
