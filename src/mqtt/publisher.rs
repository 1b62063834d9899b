//! The outbound connection, shared by everything that publishes.
//!
//! A call succeeds only when the broker has accepted each of its messages. Nothing is kept when the connection is
//! lost: the call fails, and the caller, which has the messages stored in Redis, repeats it.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{mpsc, oneshot};

use super::MqttError;
use super::broker::{Broker, Session};
use super::connection::{Connection, refused_publish};
use super::message::{Incoming, Outgoing, PacketId, Qos};
use crate::runtime::{Retry, Task};

const QUEUED_CALLS: usize = 256;
const MAX_IN_FLIGHT: usize = 1024;
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A message counts as refused when the broker has disconnected this many times in a row after receiving it.
const MAX_DISCONNECTS: usize = 3;

#[derive(Clone)]
pub struct Publisher {
    calls: mpsc::Sender<Call>,
    retains: bool,
}

struct Call {
    messages: Vec<Outgoing>,
    sent: usize,
    unanswered: usize,
    retains: bool,
    stops_at_refusal: bool,
    refusals: Refusals,
    done: oneshot::Sender<Result<Refusals, MqttError>>,
}

/// The messages that were refused, each by its index in the call. If the connection was lost, those that had no answer
/// come last.
type Refusals = Vec<(usize, MqttError)>;

/// Owns the connection behind a [`Publisher`].
pub struct PublisherTask {
    broker: Broker,
    client_id: String,
    calls: mpsc::Receiver<Call>,
}

impl Publisher {
    pub fn new(broker: Broker, client_id: String) -> (Self, PublisherTask) {
        let (sender, calls) = mpsc::channel(QUEUED_CALLS);
        (Self { calls: sender, retains: false }, PublisherTask { broker, client_id, calls })
    }

    /// A publisher on the same connection whose messages the broker retains.
    pub fn retaining(&self) -> Self {
        Self { retains: true, ..self.clone() }
    }

    /// Publishes in order at QoS 1. After an error, any of the messages may have been delivered.
    pub async fn publish(&self, messages: Vec<Outgoing>) -> Result<(), MqttError> {
        self.call(messages, true).await?.pop().map_or(Ok(()), |(_, refusal)| Err(refusal))
    }

    /// Publishes messages that do not depend on each other: one that is refused does not stop the rest.
    pub async fn publish_each(&self, messages: Vec<Outgoing>) -> Result<Refusals, MqttError> {
        match self.call(messages.clone(), false).await {
            outcome if is_lost(&outcome) => self.publish_singly(messages).await,
            outcome => outcome,
        }
    }

    /// Makes one attempt at each message, in order, and returns the outcome of each.
    pub async fn attempt_each(&self, messages: Vec<Outgoing>) -> Vec<Result<(), MqttError>> {
        let mut outcomes = vec![Ok(()); messages.len()];
        match self.call(messages, false).await {
            Ok(failures) => failures.into_iter().for_each(|(index, error)| outcomes[index] = Err(error)),
            Err(error) => outcomes.fill(Err(error)),
        }
        outcomes
    }

    /// Like [`Publisher::publish_each`], but it fails if a message was over a quota, since that may be accepted later.
    pub async fn publish_each_within_quota(&self, messages: Vec<Outgoing>) -> Result<Refusals, MqttError> {
        let refusals = self.publish_each(messages).await?;
        match refusals.iter().find(|(_, it)| matches!(it, MqttError::PublishRefused { is_over_quota: true, .. })) {
            Some((_, refusal)) => Err(refusal.clone()),
            None => Ok(refusals),
        }
    }

    /// Publishes one message at a time, to find any that makes the broker disconnect. The whole call would
    /// otherwise be repeated for ever.
    async fn publish_singly(&self, messages: Vec<Outgoing>) -> Result<Refusals, MqttError> {
        let mut refusals = Vec::new();
        'messages: for (index, message) in messages.into_iter().enumerate() {
            for _ in 0..MAX_DISCONNECTS {
                match self.call(vec![message.clone()], false).await {
                    outcome if is_lost(&outcome) => continue,
                    outcome => refusals.extend(outcome?.pop().map(|(_, refusal)| (index, refusal))),
                }
                continue 'messages;
            }
            refusals.push((index, refused_publish(&message.topic, "it ends the connection each time")));
        }
        Ok(refusals)
    }

    async fn call(&self, messages: Vec<Outgoing>, stops_at_refusal: bool) -> Result<Refusals, MqttError> {
        if messages.is_empty() {
            return Ok(Vec::new());
        }
        let (done, outcome) = oneshot::channel();
        let call = async {
            self.calls
                .send(Call {
                    messages,
                    sent: 0,
                    unanswered: 0,
                    retains: self.retains,
                    stops_at_refusal,
                    refusals: Vec::new(),
                    done,
                })
                .await
                .ok()?;
            outcome.await.ok()
        };
        match tokio::time::timeout(CALL_TIMEOUT, call).await {
            Ok(Some(outcome)) => outcome,
            Ok(None) => Err(MqttError::ConnectionLost),
            Err(_) => Err(MqttError::network("the broker did not confirm in time")),
        }
    }
}

fn is_lost(outcome: &Result<Refusals, MqttError>) -> bool {
    let error = outcome.as_ref().map_or_else(Some, |refusals| refusals.last().map(|(_, error)| error));
    matches!(error, Some(MqttError::ConnectionLost))
}

impl PublisherTask {
    pub async fn run(mut self, task: Task) -> anyhow::Result<()> {
        let mut retry = Retry::new("publish to the broker");
        while let Some(connected) = task.wait(self.broker.connect(&self.client_id, Session::Clean)).await {
            let error = match connected {
                Ok(mut connection) => match task.wait(self.serve(&mut connection, &mut retry)).await {
                    Some(Err(error)) => error,
                    _ => return connection.close().await.or(Ok(())),
                },
                Err(error) => {
                    while let Ok(call) = self.calls.try_recv() {
                        call.done.send(Err(error.clone())).ok();
                    }
                    error
                }
            };
            retry.failed(&task, error).await;
        }
        Ok(())
    }

    async fn serve(&mut self, connection: &mut Connection, retry: &mut Retry) -> Result<(), MqttError> {
        let mut window = Window::default();
        loop {
            tokio::select! {
                Some(call) = self.calls.recv(), if window.calls.len() < QUEUED_CALLS => window.admit(call),
                exchanged = connection.exchange_for_acks(window.in_flight.len()) => exchanged?,
            }
            // Calls that were made together go out in one write.
            while window.calls.len() < QUEUED_CALLS
                && let Ok(call) = self.calls.try_recv()
            {
                window.admit(call);
            }
            while let Some(incoming) = connection.next()? {
                if let Incoming::Published { id, refusal } = incoming {
                    window.answered(id, refusal);
                    retry.succeeded();
                }
            }
            window.fill(connection);
        }
    }
}

/// The calls in progress on one connection. They send round robin, so that a long call does not delay the others.
#[derive(Default)]
struct Window {
    calls: HashMap<u64, Call>,
    turns: VecDeque<u64>,
    /// For each unanswered message, the number of its call and its index in that call.
    in_flight: HashMap<PacketId, (u64, usize)>,
    admitted: u64,
}

impl Window {
    fn admit(&mut self, call: Call) {
        self.admitted += 1;
        self.calls.insert(self.admitted, call);
        self.turns.push_back(self.admitted);
    }

    fn fill(&mut self, connection: &mut Connection) {
        while self.in_flight.len() < connection.window().min(MAX_IN_FLIGHT) {
            let Some(number) = self.turns.pop_front() else { return };
            let Some(call) = self.calls.get_mut(&number) else { continue };
            if call.is_sending() {
                let message = &call.messages[call.sent];
                match connection.publish_with(&message.topic, message.payload.clone(), Qos::AtLeastOnce, call.retains) {
                    Ok(id) => {
                        self.in_flight.insert(id, (number, call.sent));
                        call.unanswered += 1;
                    }
                    Err(refusal) => call.refusals.push((call.sent, refusal)),
                }
                call.sent += 1;
            }
            match call.is_sending() {
                true => self.turns.push_back(number),
                false => self.finish_if_done(number),
            }
        }
    }

    fn answered(&mut self, id: PacketId, refusal: Option<String>) {
        let Some((number, index)) = self.in_flight.remove(&id) else { return };
        let Some(call) = self.calls.get_mut(&number) else { return };
        call.unanswered -= 1;
        if let Some(reason) = refusal {
            call.refusals.push((index, refused_publish(&call.messages[index].topic, reason)));
        }
        self.finish_if_done(number);
    }

    fn finish_if_done(&mut self, number: u64) {
        if self.calls.get(&number).is_some_and(|call| call.unanswered == 0 && !call.is_sending())
            && let Some(call) = self.calls.remove(&number)
        {
            call.done.send(Ok(call.refusals)).ok();
        }
    }
}

impl Drop for Window {
    /// Tells each call which of its messages had no answer.
    fn drop(&mut self) {
        for (number, mut call) in self.calls.drain() {
            let in_flight = self.in_flight.values().filter(|&&(of, _)| of == number).map(|&(_, index)| index);
            let unanswered = in_flight.chain(call.sent..call.messages.len());
            call.refusals.extend(unanswered.map(|index| (index, MqttError::ConnectionLost)));
            call.done.send(Ok(call.refusals)).ok();
        }
    }
}

impl Call {
    /// A call that was refused or abandoned sends no more, so that its remaining messages cannot get out of order
    /// with its retry.
    fn is_sending(&self) -> bool {
        let is_refused = self.stops_at_refusal && !self.refusals.is_empty();
        self.sent < self.messages.len() && !is_refused && !self.done.is_closed()
    }
}
