//! Keeps the ingest connection: subscribes, reads, acknowledges what is committed, and reconnects.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{bail, ensure};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::probes::Probes;
use super::{Queue, Reader, Router};
use crate::config::Settings;
use crate::hearing::{Ear, Link, Membership};
use crate::mqtt::{Broker, Connection, Incoming, PacketId, Session, Subscription};
use crate::presence::Millis;
use crate::runtime::{Retry, Task};

/// Messages gather in the socket for this long, so that a busy stream costs few system calls.
const READ_PAUSE: Duration = Duration::from_millis(4);
/// A read this large shows a backlog, which is read without a pause.
const LARGE_READ: usize = 1000;
const LAST_READ_LIMIT: Duration = Duration::from_secs(3);

pub struct Listener {
    pub broker: Broker,
    pub membership: Membership,
    pub ear: Ear,
    pub queue: Queue,
    pub reader: Reader,
    pub subscriptions: Vec<Subscription>,
    pub probe_topic: String,
    pub session_expiry: Duration,
}

/// The state of one connection, none of which outlives it.
struct Line {
    connection: Connection,
    probes: Probes,
    term: Millis,
    subscribed: bool,
    hurried: bool,
    commits: watch::Receiver<u64>,
    unacknowledged: VecDeque<(u64, PacketId)>,
    last_ticket: u64,
    heard_until: Option<Instant>,
}

impl Listener {
    /// Reports are shared among the daemons. Connection events go to all, as sharing reorders them.
    pub fn subscriptions(router: &Router, settings: &Settings) -> Vec<Subscription> {
        let routes = router.routes().into_iter();
        routes
            .map(|route| match settings.mqtt.shared_subscriptions && !route.ordered && !route.subscription.retained {
                true => Subscription {
                    filter: format!("$share/{}/{}", settings.mqtt.group, route.subscription.filter),
                    ..route.subscription
                },
                false => route.subscription,
            })
            .collect()
    }

    pub async fn run(mut self, task: Task) -> anyhow::Result<()> {
        let mut retry = Retry::new("listen to the broker");
        while let Some(opened) = task.wait(self.open()).await {
            let error = match opened {
                Ok(mut line) => loop {
                    match task.wait(self.step(&mut line)).await {
                        Some(Ok(())) if line.heard_until.is_some() => retry.succeeded(),
                        Some(Ok(())) => {}
                        Some(Err(error)) => break error,
                        None => {
                            if let Err(error) = self.close(line).await {
                                tracing::warn!("could not leave the broker in good order: {error:#}");
                            }
                            return Ok(());
                        }
                    }
                },
                Err(error) => error,
            };
            self.ear.set_link(Link::Down(format!("{error:#}")));
            retry.failed(&task, error).await;
        }
        Ok(())
    }

    async fn open(&self) -> anyhow::Result<Line> {
        let client_id = self.membership.ingest_client_id(&self.membership.us.instance);
        let mut connection = self.broker.connect(&client_id, Session::Persistent(self.session_expiry)).await?;
        let outdated = self.membership.join(&self.ear).await?;
        if !outdated.is_empty() {
            connection.unsubscribe(outdated)?;
        }
        let own = Subscription { filter: self.probe_topic.clone(), retained: false };
        connection.subscribe(&[&self.subscriptions[..], &[own]].concat())?;
        Ok(Line {
            connection,
            probes: Probes::new(self.probe_topic.clone()),
            term: self.ear.tenure().term,
            subscribed: false,
            hurried: true,
            commits: self.queue.watch_commits(),
            unacknowledged: VecDeque::new(),
            last_ticket: 0,
            heard_until: None,
        })
    }

    /// Waits for one thing to do, and does it. Safe to cancel.
    async fn step(&mut self, line: &mut Line) -> anyhow::Result<()> {
        ensure!(line.term == self.ear.tenure().term, "other daemons took over our share while we were out of touch");
        let probe_due = line.probes.next_due(&line.connection, line.hurried, self.ear.has_peers());
        // With the queue full, the backlog stays at the broker and the watermark stays behind it.
        let paused = self.queue.is_full();
        tokio::select! {
            moved = line.connection.exchange(), if !paused => moved?,
            _ = line.commits.changed(), if paused || !line.unacknowledged.is_empty() => {}
            () = self.ear.probe_wanted(), if !line.hurried => line.hurried = true,
            () = sleep_until(probe_due), if line.subscribed => {
                line.hurried = false;
                line.probes.send(&mut line.connection)?;
            }
        }
        let messages = self.take_arrivals(line)?;
        if paused {
            self.ear.packet_arrived();
        }
        if !line.acknowledge()? && (1..LARGE_READ).contains(&messages) {
            line.connection.let_gather(READ_PAUSE).await;
        }
        Ok(())
    }

    /// Returns how many messages from devices there were.
    fn take_arrivals(&mut self, line: &mut Line) -> anyhow::Result<usize> {
        let (mut packets, mut messages, mut mark, mut acks) = (0, 0, None, Vec::new());
        while let Some(incoming) = line.connection.next()? {
            packets += 1;
            match incoming {
                Incoming::Message(message) => {
                    acks.extend(message.ack);
                    if message.topic == line.probes.topic() {
                        mark = line.probes.returned(&message.payload).or(mark);
                    } else {
                        self.reader.read(&message);
                        messages += 1;
                    }
                }
                Incoming::Published { refusal, .. } => line.probes.acknowledged(refusal.is_some()),
                Incoming::Unsubscribed { id } => mark = line.probes.ping_answered(id).or(mark),
                Incoming::Subscribed { refusals } => self.check_subscriptions(line, &refusals)?,
            }
        }
        if packets > 0 {
            self.ear.packet_arrived();
        }
        if messages > 0 || mark.is_some() || !acks.is_empty() {
            line.last_ticket = self.reader.hand_over(&self.queue, mark, line.term);
            line.unacknowledged.extend(acks.into_iter().map(|id| (line.last_ticket, id)));
            line.heard_until = mark.map(|mark| mark.sent).or(line.heard_until);
        }
        Ok(messages)
    }

    fn check_subscriptions(&self, line: &mut Line, refusals: &[Option<String>]) -> anyhow::Result<()> {
        for (subscription, refusal) in self.subscriptions.iter().zip(refusals) {
            if let Some(reason) = refusal {
                let fix = match reason.contains("Shared") {
                    true => "set mqtt.shared_subscriptions = false",
                    false => "allow it in the broker's ACL",
                };
                bail!("the broker refused a subscription to {} ({reason}); {fix}", subscription.filter);
            }
        }
        if refusals.last().is_some_and(Option::is_some) {
            line.probes.forbid();
        }
        line.subscribed = true;
        self.ear.set_link(Link::Up);
        Ok(())
    }

    /// Hears out what the broker has sent, and acknowledges it once committed. Beside peers, our
    /// share passes to them; alone, our session goes on collecting QoS 1 messages for our return.
    async fn close(&mut self, mut line: Line) -> anyhow::Result<()> {
        let hands_over = self.ear.has_peers();
        if hands_over && !self.subscriptions.is_empty() {
            line.connection.unsubscribe(self.subscriptions.iter().map(|one| one.filter.clone()).collect())?;
        }
        let stopped = Instant::now();
        let hear_out = async {
            while line.heard_until.is_none_or(|until| until < stopped) {
                line.hurried = true;
                self.step(&mut line).await?;
            }
            anyhow::Ok(())
        };
        let heard_out = matches!(timeout(LAST_READ_LIMIT, hear_out).await, Ok(Ok(())));
        line.commits.wait_for(|&ticket| ticket >= line.last_ticket).await.map(drop)?;
        line.acknowledge()?;
        line.connection.close(hands_over).await?;
        self.ear.set_link(Link::Closed { handed_over: hands_over && heard_out });
        Ok(())
    }
}

impl Line {
    /// Queues the acknowledgements of what has been committed, and says whether there were any.
    fn acknowledge(&mut self) -> anyhow::Result<bool> {
        let (committed, before) = (*self.commits.borrow_and_update(), self.unacknowledged.len());
        while let Some((_, id)) = self.unacknowledged.pop_front_if(|(ticket, _)| *ticket <= committed) {
            self.connection.ack(id)?;
        }
        Ok(self.unacknowledged.len() < before)
    }
}
