//! One open connection to the broker. It runs no task and never reconnects.
//!
//! Its owner queues packets, awaits [`Connection::exchange`], and takes what arrived with [`Connection::next`]. All
//! packets queued between two exchanges are sent in one write. Packet ids are valid only on their own connection,
//! so a message cannot be acknowledged on a later one.

use std::ops::RangeInclusive;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    ConnAck, Disconnect, DisconnectProperties, DisconnectReasonCode, Filter, Packet, PingReq, PubAck, Publish,
    RetainForwardRule, Subscribe, SubscribeProperties, Unsubscribe,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::abilities::Abilities;
use super::low_water::RecvLowWaterGuard;
use super::message::{Incoming, Message, PacketId, Qos, Requests, Retained, Subscription, TRACKED_ID};
use super::topic::check_name;
use super::{MqttError, codec};

pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// The connection counts as dead if nothing arrives for a whole interval after a ping.
const PING_INTERVAL: Duration = Duration::from_secs(4);
const READ_SIZE: usize = 256 * 1024;
/// While reading is paused, only this many bytes wake the process. It is a few milliseconds of a broker at full speed.
const PAUSED_BYTES: usize = 128 * 1024;
/// How many acknowledgements are worth waiting for together.
const ACKS_AT_ONCE: RangeInclusive<usize> = 4..=100;
/// The size of the shortest acknowledgement.
const ACK_BYTES: usize = 4;
/// How long an acknowledgement may wait unread for those after it.
const ACK_WAIT: Duration = Duration::from_millis(10);
/// After this many waits in a row have been in vain, each acknowledgement is read at once for [`PROMPT_ACKS`].
const MAX_LATE_ACKS: u32 = 4;
const PROMPT_ACKS: Duration = Duration::from_millis(200);
/// A filter that is never subscribed to. An UNSUBSCRIBE from it changes nothing, but gets an answer with a packet
/// id.
const RECEIPT_FILTER: &str = "presenced/receipt";

pub struct Connection {
    /// The TCP socket under the reader and the writer.
    socket: Arc<OwnedFd>,
    reader: Box<dyn AsyncRead + Send + Unpin>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
    inbound: BytesMut,
    outbound: BytesMut,
    unsent: bool,
    ping: Pin<Box<Sleep>>,
    ping_interval: Duration,
    received_since_ping: bool,
    late_acks: u32,
    prompt_acks_until: Instant,
    last_id: PacketId,
    requests: Requests,
    abilities: Abilities,
    session_present: bool,
    /// A task that keeps trying MQTT 5 while this connection lives, if MQTT 3.1.1 was chosen without proof that it
    /// is needed.
    pub(super) upgrade: Option<AbortOnDropHandle<()>>,
}

impl Connection {
    pub(super) fn new(
        socket: OwnedFd,
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        abilities: Abilities,
    ) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self {
            socket: socket.into(),
            reader: Box::new(reader),
            writer: Box::new(writer),
            inbound: BytesMut::new(),
            outbound: BytesMut::new(),
            unsent: false,
            ping: Box::pin(sleep(PING_INTERVAL)),
            ping_interval: PING_INTERVAL,
            received_since_ping: true,
            late_acks: 0,
            prompt_acks_until: Instant::now(),
            last_id: 0,
            requests: Requests::default(),
            abilities,
            session_present: false,
            upgrade: None,
        }
    }

    /// Returns the CONNACK, which may be a refusal.
    pub(super) async fn log_in(&mut self, connect: Packet) -> Result<ConnAck, MqttError> {
        self.queue(connect)?;
        let answer = loop {
            self.exchange().await?;
            if let Some(Packet::ConnAck(answer)) = self.next_packet()? {
                break answer;
            }
        };
        self.session_present = answer.session_present;
        if let Some(limits) = &answer.properties {
            self.abilities.restrict(limits);
            let keep_alive = limits.server_keep_alive.filter(|&seconds| seconds > 0);
            self.ping_interval = PING_INTERVAL.min(keep_alive.map_or(KEEP_ALIVE, |s| Duration::from_secs(s.into())));
            self.ping.as_mut().reset(Instant::now() + self.ping_interval);
        }
        Ok(answer)
    }

    pub fn abilities(&self) -> &Abilities {
        &self.abilities
    }

    /// Whether the broker still had a session for our client id.
    pub fn session_present(&self) -> bool {
        self.session_present
    }

    pub(super) fn with_session_present(self, session_present: bool) -> Self {
        Self { session_present, ..self }
    }

    /// How many QoS 1 publishes the broker lets us have unanswered.
    pub fn window(&self) -> usize {
        self.abilities.window
    }

    /// Returns the id that [`Incoming::Published`] will carry, if the QoS has one.
    ///
    /// A broker without QoS 1 gets the message at QoS 0, followed by a request that it must answer. That
    /// answer counts as the confirmation, though it shows only that the broker has read the message.
    pub fn publish(&mut self, topic: &str, payload: Bytes, qos: Qos) -> Result<PacketId, MqttError> {
        self.publish_with(topic, payload, qos, false)
    }

    pub(super) fn publish_with(
        &mut self,
        topic: &str,
        payload: Bytes,
        qos: Qos,
        retain: bool,
    ) -> Result<PacketId, MqttError> {
        if retain && !self.abilities.retain {
            return Err(refused_publish(topic, "it has no retained messages"));
        }
        let id = if qos == Qos::AtLeastOnce { self.next_id() } else { 0 };
        if qos == Qos::AtLeastOnce && self.abilities.max_qos > 0 {
            self.queue_publish(
                topic,
                Publish { pkid: id, retain, ..Publish::new(topic, QoS::AtLeastOnce, payload, None) },
            )?;
            return Ok(id);
        }
        self.queue_publish(topic, Publish { retain, ..Publish::new(topic, QoS::AtMostOnce, payload, None) })?;
        if qos == Qos::AtLeastOnce {
            self.queue_unsubscribe(id, RECEIPT_FILTER)?;
            self.requests.receipts.insert(id);
        }
        Ok(id)
    }

    /// Publishes an empty retained message at QoS 0. Subscribers get it, and the broker stores nothing.
    pub fn clear_retained(&mut self, topic: &str) -> Result<(), MqttError> {
        self.queue_publish(topic, Publish { retain: true, ..Publish::new(topic, QoS::AtMostOnce, Bytes::new(), None) })
    }

    /// Tests the right to publish on `topic`. It starts a QoS 2 publish with an empty payload and never completes
    /// it. The broker accepts or refuses it as it does any publish.
    pub fn test_publish(&mut self, topic: &str) -> Result<(), MqttError> {
        let pkid = self.next_id();
        self.queue_publish(topic, Publish { pkid, ..Publish::new(topic, QoS::ExactlyOnce, Bytes::new(), None) })
    }

    /// Each filter goes in a SUBSCRIBE of its own, and gets its own [`Incoming::Subscribed`]. Some brokers
    /// limit the filters in a packet, and a subscription identifier applies to a whole packet.
    pub fn subscribe(&mut self, subscriptions: &[Subscription]) -> Result<(), MqttError> {
        for Subscription { filter, retained } in subscriptions {
            if let Some(reason) = self.filter_violation(filter) {
                return Err(MqttError::Refused { what: format!("a subscription to {filter}"), reason });
            }
            let is_tracked = *retained == Retained::Tracked && self.abilities.tracks_retain_flag();
            let options = Filter {
                preserve_retain: is_tracked,
                retain_forward_rule: match retained {
                    Retained::Replay => RetainForwardRule::OnEverySubscribe,
                    Retained::Never | Retained::Tracked => RetainForwardRule::Never,
                },
                ..Filter::new(filter, QoS::AtLeastOnce)
            };
            let properties =
                is_tracked.then_some(SubscribeProperties { id: Some(TRACKED_ID), user_properties: Vec::new() });
            let pkid = self.next_id();
            self.queue(Packet::Subscribe(Subscribe { pkid, ..Subscribe::new(options, properties) }))?;
            self.requests.subscriptions.insert(pkid, filter.clone());
        }
        Ok(())
    }

    /// Whether the broker has yet to answer a subscription.
    pub fn awaits_grants(&self) -> bool {
        !self.requests.subscriptions.is_empty()
    }

    /// Why the broker's stated limits rule this filter out, if they do. Sending such a filter would end the
    /// connection.
    fn filter_violation(&self, filter: &str) -> Option<String> {
        if !self.abilities.wildcards && filter.contains(['+', '#']) {
            Some("it has no wildcard subscriptions".into())
        } else if !self.abilities.shared_subscriptions && filter.starts_with("$share/") {
            Some("it has no shared subscriptions".into())
        } else {
            self.depth_violation(filter)
        }
    }

    pub fn unsubscribe(&mut self, filter: &str) -> Result<PacketId, MqttError> {
        let id = self.next_id();
        self.queue_unsubscribe(id, filter).map(|()| id)
    }

    pub fn ack(&mut self, id: PacketId) -> Result<(), MqttError> {
        self.queue(Packet::PubAck(PubAck::new(id, None)))
    }

    /// Sends what is queued or reads what has arrived, whichever is possible first. Safe to cancel.
    pub async fn exchange(&mut self) -> Result<(), MqttError> {
        if self.inbound.capacity() - self.inbound.len() < READ_SIZE / 4 {
            self.inbound.reserve(READ_SIZE);
        }
        let Self { reader, writer, inbound, outbound, .. } = self;
        tokio::select! {
            biased;
            sent = send(writer, outbound), if self.unsent => {
                sent.map_err(MqttError::network)?;
                self.unsent = false;
            }
            read = reader.read_buf(inbound) => {
                if read.map_err(MqttError::network)? == 0 {
                    return Err(MqttError::network("the broker closed the connection"));
                }
                self.received_since_ping = true;
            }
            () = &mut self.ping => {}
        }
        self.ping_if_due()
    }

    /// Like [`Connection::exchange`], while this many acknowledgements are awaited. It reads only once many of them have
    /// arrived: a broker sends each in a segment of its own, and waking for each would cost more than all other work on a
    /// message. Safe to cancel.
    pub(super) async fn exchange_for_acks(&mut self, awaited: usize) -> Result<(), MqttError> {
        if awaited >= *ACKS_AT_ONCE.start() && Instant::now() >= self.prompt_acks_until {
            if let Ok(outcome) = timeout(ACK_WAIT, self.gather(awaited.min(*ACKS_AT_ONCE.end()) * ACK_BYTES)).await {
                self.late_acks = 0;
                return outcome;
            }
            // A busy broker is late now and then. A distant one always is, and so is one that uses Nagle's algorithm,
            // which holds back its later acknowledgements until we have answered the first.
            self.late_acks = self.late_acks.saturating_add(1);
            if self.late_acks >= MAX_LATE_ACKS {
                self.prompt_acks_until = Instant::now() + PROMPT_ACKS;
            }
        }
        self.exchange().await
    }

    /// Sends what is queued, and reads once this many bytes have arrived.
    async fn gather(&mut self, bytes: usize) -> Result<(), MqttError> {
        let socket = self.socket.clone();
        let _low_water = RecvLowWaterGuard::new(socket.as_fd(), bytes);
        while self.unsent {
            self.exchange().await?;
        }
        self.exchange().await
    }

    /// Sleeps while messages collect in the socket, so that one read gets them all. Safe to cancel.
    pub async fn pause_reading(&mut self, time: Duration) {
        let _low_water = RecvLowWaterGuard::new(self.socket.as_fd(), PAUSED_BYTES);
        sleep(time).await;
    }

    /// The next complete packet that concerns the caller, if one has been read. It never waits.
    pub fn next(&mut self) -> Result<Option<Incoming>, MqttError> {
        while let Some(packet) = self.next_packet()? {
            if let Some(incoming) = Incoming::from_packet(packet, &mut self.requests)? {
                return Ok(Some(incoming));
            }
        }
        Ok(None)
    }

    /// Like [`Connection::next`], but waits for a packet. Safe to cancel.
    pub async fn receive(&mut self) -> Result<Incoming, MqttError> {
        loop {
            match self.next()? {
                Some(incoming) => return Ok(incoming),
                None => self.exchange().await?,
            }
        }
    }

    /// Reads until `pick` returns a value, and acknowledges every message that arrives meanwhile. Safe to cancel.
    pub async fn find<T>(&mut self, mut pick: impl FnMut(Incoming) -> Option<T>) -> Result<T, MqttError> {
        loop {
            let incoming = self.receive().await?;
            if let Incoming::Message(Message { ack: Some(id), .. }) = incoming {
                self.ack(id)?;
            }
            if let Some(found) = pick(incoming) {
                return Ok(found);
            }
        }
    }

    /// Sends what is queued, followed by a DISCONNECT. A persistent session stays at the broker.
    pub async fn close(self) -> Result<(), MqttError> {
        self.disconnect(false).await
    }

    /// `end_session` has an effect only in MQTT 5.
    pub(super) async fn disconnect(mut self, end_session: bool) -> Result<(), MqttError> {
        self.upgrade = None;
        let properties = end_session.then_some(DisconnectProperties {
            session_expiry_interval: Some(0),
            reason_string: None,
            user_properties: Vec::new(),
            server_reference: None,
        });
        self.queue(Packet::Disconnect(Disconnect {
            reason_code: DisconnectReasonCode::NormalDisconnection,
            properties,
        }))?;
        // The client must close after a DISCONNECT, and some brokers wait for that. Only the sending half is closed at
        // first, because closing a socket with unread bytes resets it, and the broker could lose our last packets.
        let shutdown = async {
            send(&mut self.writer, &mut self.outbound).await?;
            self.writer.shutdown().await.ok();
            tokio::io::copy(&mut self.reader, &mut tokio::io::sink()).await.ok();
            std::io::Result::Ok(())
        };
        timeout(Duration::from_secs(2), shutdown).await.map_err(MqttError::network)?.map_err(MqttError::network)
    }

    fn ping_if_due(&mut self) -> Result<(), MqttError> {
        let now = Instant::now();
        if now < self.ping.deadline() {
            return Ok(());
        }
        if !std::mem::take(&mut self.received_since_ping) {
            return Err(MqttError::network("the broker does not answer pings"));
        }
        self.ping.as_mut().reset(now + self.ping_interval);
        self.queue(Packet::PingReq(PingReq))
    }

    fn next_packet(&mut self) -> Result<Option<Packet>, MqttError> {
        let buffered = self.inbound.len();
        let packet = codec::read(self.abilities.version, &mut self.inbound)?;
        if buffered - self.inbound.len() > 4 * READ_SIZE {
            // Frees the buffer that a very large message needed.
            self.inbound = BytesMut::from(&self.inbound[..]);
        }
        Ok(packet)
    }

    fn depth_violation(&self, topic: &str) -> Option<String> {
        let limit = self.abilities.max_slashes.filter(|_| !self.abilities.allows_depth(topic))?;
        Some(format!("it allows {limit} slashes in a topic"))
    }

    fn queue_publish(&mut self, topic: &str, publish: Publish) -> Result<(), MqttError> {
        check_name(topic).map_err(|reason| refused_publish(topic, reason))?;
        if let Some(reason) = self.depth_violation(topic) {
            return Err(refused_publish(topic, reason));
        }
        self.queue(Packet::Publish(publish)).map_err(|error| refused_publish(topic, error))
    }

    fn queue_unsubscribe(&mut self, pkid: PacketId, filter: &str) -> Result<(), MqttError> {
        self.queue(Packet::Unsubscribe(Unsubscribe { pkid, filters: vec![filter.to_owned()], properties: None }))
    }

    fn queue(&mut self, packet: Packet) -> Result<(), MqttError> {
        codec::write(&self.abilities, packet, &mut self.outbound)?;
        self.unsent = true;
        Ok(())
    }

    fn next_id(&mut self) -> PacketId {
        self.last_id = self.last_id % u16::MAX + 1;
        self.last_id
    }
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), outbound: &mut BytesMut) -> std::io::Result<()> {
    writer.write_all_buf(outbound).await?;
    writer.flush().await
}

pub(super) fn refused_publish(topic: &str, reason: impl std::fmt::Display) -> MqttError {
    let reason = reason.to_string();
    // A refusal in a PUBACK or PUBREC is passed on as the name of its reason code.
    let is_over_quota = reason == format!("{:?}", rumqttc::v5::mqttbytes::v5::PubAckReason::QuotaExceeded);
    MqttError::PublishRefused { topic: topic.to_owned(), reason, is_over_quota }
}
