//! Contacts: named sets of channels that alarm rules share.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::rule::check_channels;
use crate::engine::ingest::TopicRouter;
use crate::model::Key;
use crate::notify::{Channel, SecretField};
use crate::rules::{Rule, RuleKind};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Contact {
    pub notify: Vec<Channel>,
    /// It is paged only while this schedule is open. At an opening, it is told what nobody has acknowledged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Key>,
}

impl Rule for Contact {
    const KIND: RuleKind = RuleKind { noun: "contact", limit: 1000 };
    const KEEPS_DELETED: bool = true;

    fn check(&self, router: &TopicRouter) -> Result<(), String> {
        match self.notify.iter().position(|channel| channel.contact.is_some()) {
            Some(index) => Err(format!("notify[{index}].contact: a contact has channels, and no other contacts")),
            None => check_channels("notify", &self.notify, "critical", router),
        }
    }

    fn inherit(&mut self, old: Option<&Self>) {
        Channel::inherit_ids(vec![&mut self.notify], old.iter().map(|old| &old.notify).collect());
    }

    fn hide_internals(&mut self) {
        self.notify.iter_mut().for_each(Channel::hide_id);
    }

    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        let channels = self.notify.iter_mut().enumerate();
        channels.flat_map(|(index, channel)| channel.secrets(&format!("notify[{index}]"))).collect()
    }
}
