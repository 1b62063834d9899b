//! A scene, as users write it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::action::Action;
use super::conditions::Conditions;
use super::run::Run;
use crate::engine::ingest::TopicRouter;
use crate::model::{Selector, Status, flattened};
use crate::notify::{SecretField, Webhook, digest};
use crate::rules::{Rule, RuleKind, Trigger};

const MAX_ACTIONS: usize = 32;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Scene {
    pub(super) trigger: Trigger,
    #[serde(flatten, deserialize_with = "flattened")]
    pub(super) selector: Selector,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub(super) conditions: Conditions,
    pub(super) actions: Vec<Action>,
}

impl Scene {
    /// Each with the id that its deliveries have as their channel.
    pub fn webhooks(&self, incarnation: Option<u64>) -> Vec<(String, Webhook)> {
        let (fingerprint, actions) = (self.fingerprint(incarnation), self.actions.iter().enumerate());
        actions
            .filter_map(|(index, action)| Some((action_id(&fingerprint, index), action.webhook()?.clone())))
            .collect()
    }

    /// A digest of the scene's identity, its trigger and the kinds of its actions. While it stays the same, a waiting
    /// run can continue at its position in the list of actions, even if the scene has been edited.
    pub(super) fn fingerprint(&self, incarnation: Option<u64>) -> String {
        let actions: String = self.actions.iter().map(|action| action.kind().name()).collect();
        digest(&format!("{} {} {actions}", incarnation.unwrap_or_default(), self.trigger.name()))
    }
}

/// Identifies an action for as long as its scene keeps its fingerprint.
pub(super) fn action_id(fingerprint: &str, index: usize) -> String {
    format!("{fingerprint}.{index}")
}

impl Rule for Scene {
    const KIND: RuleKind = RuleKind { noun: "scene", limit: 200 };

    fn check(&self, router: &TopicRouter) -> Result<(), String> {
        self.selector.check()?;
        // A device that keeps going online and offline has the status `unstable` at those triggers too.
        if self.selector.status != Some(Status::Unstable) {
            self.trigger.check_status(&self.selector)?;
        }
        self.conditions.check(self.trigger).map_err(|why| format!("conditions.{why}"))?;
        if !(1..=MAX_ACTIONS).contains(&self.actions.len()) {
            return Err(format!("actions: a scene has 1 to {MAX_ACTIONS}"));
        }
        let sample = Run::sample(self.trigger);
        let mut actions = self.actions.iter().enumerate();
        actions.try_for_each(|(index, action)| {
            action.check(&sample, router).map_err(|why| format!("actions[{index}].{why}"))
        })
    }

    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        let actions = self.actions.iter_mut().enumerate();
        actions.flat_map(|(index, action)| action.secrets(&format!("actions[{index}]"))).collect()
    }
}
