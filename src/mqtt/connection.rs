//! One live connection, with no task and no reconnect of its own.
//!
//! Its owner queues packets, awaits [`Connection::exchange`], and takes what arrived with
//! [`Connection::next`]. Whatever was queued in between leaves in one write. Packet ids die with the
//! connection, so none can be acknowledged on a later one.

use std::os::fd::{AsFd, OwnedFd};
use std::pin::Pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use rumqttc::v5::mqttbytes::v5::{
    ConnectReturnCode, Disconnect, DisconnectProperties, DisconnectReasonCode, Filter, Packet, PingReq, PubAck,
    Publish, RetainForwardRule, Subscribe, Unsubscribe,
};
use rumqttc::v5::mqttbytes::{Error, QoS};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, Sleep, sleep};

use super::hush::Hush;
use super::{Incoming, MqttError, PacketId, Qos, Subscription};

pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// A whole interval without a byte after a ping means that the link is dead.
const PING_INTERVAL: Duration = Duration::from_secs(4);
const READ_SIZE: usize = 256 * 1024;

pub struct Connection {
    /// The TCP socket under the reader and the writer.
    socket: OwnedFd,
    reader: Box<dyn AsyncRead + Send + Unpin>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
    inbound: BytesMut,
    outbound: BytesMut,
    unsent: bool,
    ping: Pin<Box<Sleep>>,
    ping_interval: Duration,
    heard_since_ping: bool,
    last_id: PacketId,
    window: usize,
    max_packet: Option<u32>,
}

impl Connection {
    pub(super) fn over(socket: OwnedFd, stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self {
            socket,
            reader: Box::new(reader),
            writer: Box::new(writer),
            inbound: BytesMut::new(),
            outbound: BytesMut::new(),
            unsent: false,
            ping: Box::pin(sleep(PING_INTERVAL)),
            ping_interval: PING_INTERVAL,
            heard_since_ping: true,
            last_id: 0,
            window: u16::MAX.into(),
            max_packet: None,
        }
    }

    pub(super) async fn log_in(&mut self, hello: Packet) -> Result<(), MqttError> {
        self.queue(hello)?;
        let answer = loop {
            self.exchange().await?;
            if let Some(Packet::ConnAck(answer)) = self.next_packet()? {
                break answer;
            }
        };
        if answer.code != ConnectReturnCode::Success {
            return Err(MqttError::Refused { what: "the login".into(), reason: format!("{:?}", answer.code) });
        }
        if let Some(limits) = answer.properties {
            self.window = limits.receive_max.map_or(self.window, usize::from);
            self.max_packet = limits.max_packet_size;
            let keep_alive = limits.server_keep_alive.filter(|&seconds| seconds > 0);
            self.ping_interval = PING_INTERVAL.min(keep_alive.map_or(KEEP_ALIVE, |s| Duration::from_secs(s.into())));
            self.ping.as_mut().reset(Instant::now() + self.ping_interval);
        }
        Ok(())
    }

    /// How many QoS 1 publishes the broker lets us have unanswered.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Returns the id that the broker's answer will carry, if the QoS has one.
    pub fn publish(&mut self, topic: &str, payload: Bytes, qos: Qos) -> Result<PacketId, MqttError> {
        super::topic::check_name(topic).map_err(|reason| refused_publish(topic, reason))?;
        let (qos, id) = match qos {
            Qos::AtMostOnce => (QoS::AtMostOnce, 0),
            Qos::AtLeastOnce => (QoS::AtLeastOnce, self.next_id()),
        };
        let publish = Publish { pkid: id, ..Publish::new(topic, qos, payload, None) };
        self.queue(Packet::Publish(publish)).map_err(|error| refused_publish(topic, error))?;
        Ok(id)
    }

    /// Begins a QoS 2 publish of nothing, and never completes it. The broker answers as it does any publish.
    pub fn offer(&mut self, topic: &str) -> Result<(), MqttError> {
        let pkid = self.next_id();
        self.queue(Packet::Publish(Publish { pkid, ..Publish::new(topic, QoS::ExactlyOnce, Bytes::new(), None) }))
    }

    pub fn subscribe(&mut self, subscriptions: &[Subscription]) -> Result<(), MqttError> {
        let filters = subscriptions.iter().map(|subscription| Filter {
            retain_forward_rule: match subscription.retained {
                true => RetainForwardRule::OnEverySubscribe,
                false => RetainForwardRule::Never,
            },
            ..Filter::new(&subscription.filter, QoS::AtLeastOnce)
        });
        let pkid = self.next_id();
        self.queue(Packet::Subscribe(Subscribe { pkid, ..Subscribe::new_many(filters, None) }))
    }

    pub fn unsubscribe(&mut self, filters: Vec<String>) -> Result<PacketId, MqttError> {
        let pkid = self.next_id();
        self.queue(Packet::Unsubscribe(Unsubscribe { pkid, filters, properties: None }))?;
        Ok(pkid)
    }

    pub fn ack(&mut self, id: PacketId) -> Result<(), MqttError> {
        self.queue(Packet::PubAck(PubAck::new(id, None)))
    }

    /// Moves bytes once, in whichever direction is ready. Safe to cancel.
    pub async fn exchange(&mut self) -> Result<(), MqttError> {
        if self.inbound.capacity() - self.inbound.len() < READ_SIZE / 4 {
            self.inbound.reserve(READ_SIZE);
        }
        let Self { reader, writer, inbound, outbound, .. } = self;
        tokio::select! {
            biased;
            sent = send(writer, outbound), if self.unsent => {
                sent.map_err(MqttError::link)?;
                self.unsent = false;
            }
            read = reader.read_buf(inbound) => {
                if read.map_err(MqttError::link)? == 0 {
                    return Err(MqttError::link("the broker closed the connection"));
                }
                self.heard_since_ping = true;
            }
            () = &mut self.ping => {}
        }
        self.ping_if_due()
    }

    /// Lets messages pile up in the socket for a while, to be read in one go. Safe to cancel.
    pub async fn let_gather(&mut self, time: Duration) {
        let _hush = Hush::new(self.socket.as_fd());
        sleep(time).await;
    }

    /// The next thing that has arrived whole, without waiting.
    pub fn next(&mut self) -> Result<Option<Incoming>, MqttError> {
        while let Some(packet) = self.next_packet()? {
            if let Some(incoming) = Incoming::from_packet(packet)? {
                return Ok(Some(incoming));
            }
        }
        Ok(None)
    }

    /// Waits for the next thing to arrive. Safe to cancel.
    pub async fn receive(&mut self) -> Result<Incoming, MqttError> {
        loop {
            match self.next()? {
                Some(incoming) => return Ok(incoming),
                None => self.exchange().await?,
            }
        }
    }

    /// Sends what is queued and says goodbye. With `end_session`, the broker forgets the client.
    pub async fn close(mut self, end_session: bool) -> Result<(), MqttError> {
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
        // Closing a socket with unread bytes resets it, and the broker could lose our last packets.
        let farewell = async {
            send(&mut self.writer, &mut self.outbound).await?;
            tokio::io::copy(&mut self.reader, &mut tokio::io::sink()).await.ok();
            std::io::Result::Ok(())
        };
        tokio::time::timeout(Duration::from_secs(2), farewell).await.map_err(MqttError::link)?.map_err(MqttError::link)
    }

    fn ping_if_due(&mut self) -> Result<(), MqttError> {
        let now = Instant::now();
        if now < self.ping.deadline() {
            return Ok(());
        }
        if !std::mem::take(&mut self.heard_since_ping) {
            return Err(MqttError::link("the broker does not answer pings"));
        }
        self.ping.as_mut().reset(now + self.ping_interval);
        self.queue(Packet::PingReq(PingReq))
    }

    fn next_packet(&mut self) -> Result<Option<Packet>, MqttError> {
        let buffered = self.inbound.len();
        match Packet::read(&mut self.inbound, None) {
            Ok(packet) => {
                if buffered - self.inbound.len() > 4 * READ_SIZE {
                    // Let go of the room that a huge message took.
                    self.inbound = BytesMut::from(&self.inbound[..]);
                }
                Ok(Some(packet))
            }
            Err(Error::InsufficientBytes(_)) => Ok(None),
            Err(error) => Err(MqttError::Link(format!("the broker sent what is not MQTT 5: {error}"))),
        }
    }

    fn queue(&mut self, packet: Packet) -> Result<(), MqttError> {
        packet.write(&mut self.outbound, self.max_packet).map_err(MqttError::link)?;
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
    MqttError::Refused { what: format!("a message to {topic:.200}"), reason: reason.to_string() }
}
