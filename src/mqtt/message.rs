//! What passes over a connection, in our own terms.

use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason, PubRecReason, SubscribeReasonCode};

use super::MqttError;

pub type PacketId = u16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Qos {
    AtMostOnce,
    AtLeastOnce,
}

#[derive(Debug, Clone)]
pub struct Outgoing {
    pub topic: String,
    pub payload: Bytes,
}

/// Always at QoS 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Subscription {
    pub filter: String,
    /// Whether the broker should send its retained messages.
    pub retained: bool,
}

/// The topic and the payload share the connection's buffer: copy what is kept for long.
#[derive(Debug)]
pub struct Message {
    pub topic: Bytes,
    pub payload: Bytes,
    pub retained: bool,
    /// To be passed to [`super::Connection::ack`], in the order of arrival.
    pub ack: Option<PacketId>,
}

#[derive(Debug)]
pub enum Incoming {
    Message(Message),
    Published {
        id: PacketId,
        refusal: Option<String>,
    },
    /// One entry for each filter that was asked for.
    Subscribed {
        refusals: Vec<Option<String>>,
    },
    Unsubscribed {
        id: PacketId,
    },
}

impl Incoming {
    /// `None` for a packet that asks nothing of the caller.
    pub(super) fn from_packet(packet: Packet) -> Result<Option<Self>, MqttError> {
        Ok(Some(match packet {
            Packet::Publish(publish) => Self::Message(Message {
                ack: (publish.qos != QoS::AtMostOnce).then_some(publish.pkid),
                topic: publish.topic,
                payload: publish.payload,
                retained: publish.retain,
            }),
            Packet::PubAck(ack) => {
                let accepted = matches!(ack.reason, PubAckReason::Success | PubAckReason::NoMatchingSubscribers);
                Self::Published { id: ack.pkid, refusal: (!accepted).then(|| format!("{:?}", ack.reason)) }
            }
            Packet::PubRec(ack) => {
                let accepted = matches!(ack.reason, PubRecReason::Success | PubRecReason::NoMatchingSubscribers);
                Self::Published { id: ack.pkid, refusal: (!accepted).then(|| format!("{:?}", ack.reason)) }
            }
            Packet::SubAck(ack) => {
                let refusal = |code| (!matches!(code, SubscribeReasonCode::Success(_))).then(|| format!("{code:?}"));
                Self::Subscribed { refusals: ack.return_codes.into_iter().map(refusal).collect() }
            }
            Packet::UnsubAck(ack) => Self::Unsubscribed { id: ack.pkid },
            Packet::Disconnect(notice) => {
                return Err(MqttError::Link(format!("the broker ended the connection: {:?}", notice.reason_code)));
            }
            _ => return Ok(None),
        }))
    }
}
