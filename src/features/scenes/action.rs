//! The actions of a scene: how users write them, how they are validated, and the outbox requests that they produce.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::run::Run;
use crate::engine::ingest::TopicRouter;
use crate::model::{DurationMs, Key, flattened};
use crate::notify::{Request, SecretField, Webhook, envelope};

const LONGEST_WAIT: DurationMs = DurationMs::seconds(30 * 86_400);

/// An action has exactly one of `publish`, `service`, `webhook`, `alarm` and `wait`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    publish: Option<Publish>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<Service>,
    #[serde(flatten, deserialize_with = "flattened")]
    webhook: Webhook,
    #[serde(skip_serializing_if = "Option::is_none")]
    alarm: Option<RaiseAlarm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wait: Option<DurationMs>,
    /// With `wait`: the remaining actions are cancelled if the device's status has changed since the trigger.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cancel_if_changed: bool,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Publish {
    topic: String,
    /// Text is sent as it is, and anything else as JSON.
    payload: Value,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Service {
    /// Such as `reboot` or `property/set`.
    name: String,
    #[serde(default)]
    #[schema(value_type = Object)]
    params: Map<String, Value>,
    /// The device to call. By default, the one that triggered the scene.
    #[serde(skip_serializing_if = "Option::is_none")]
    device_key: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Raise)]
pub struct RaiseAlarm {
    /// An alarm rule whose trigger is `scene`.
    rule: Key,
}

/// The one thing that an [`Action`] does.
#[derive(Clone, Copy)]
pub enum ActionKind<'a> {
    Publish(&'a Publish),
    Service(&'a Service),
    Webhook(&'a Webhook),
    Alarm(&'a Key),
    Wait { length: DurationMs, cancel_if_changed: bool },
}

impl ActionKind<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Publish(_) => "publish",
            Self::Service(_) => "service",
            Self::Webhook(_) => "webhook",
            Self::Alarm(_) => "alarm",
            Self::Wait { .. } => "wait",
        }
    }
}

impl Action {
    pub fn kind(&self) -> ActionKind<'_> {
        self.given_kinds().next().unwrap_or(ActionKind::Webhook(&self.webhook))
    }

    pub fn webhook(&self) -> Option<&Webhook> {
        self.webhook.url.is_some().then_some(&self.webhook)
    }

    /// Validates the action by rendering its templates for `sample`. An error starts with the field at fault.
    pub fn check(&self, sample: &Run, router: &TopicRouter) -> Result<(), String> {
        if self.given_kinds().count() != 1 {
            return Err("publish: an action has exactly one of publish, service, webhook, alarm and wait".into());
        } else if self.cancel_if_changed && self.wait.is_none() {
            return Err("cancelIfChanged: it belongs with wait".into());
        }
        self.webhook.check(&sample.values())?;
        match self.kind() {
            ActionKind::Publish(publish) => publish.request(sample, router).map(drop),
            ActionKind::Service(service) => {
                service.request(sample, "id", router, |_| Some(sample.product.clone())).map(drop)
            }
            ActionKind::Wait { length, .. } if length > LONGEST_WAIT => {
                Err(format!("wait: use at most {LONGEST_WAIT}"))
            }
            _ => Ok(()),
        }
    }

    pub fn secrets(&mut self, path: &str) -> Vec<SecretField<'_>> {
        self.webhook.secrets(path, None)
    }

    fn given_kinds(&self) -> impl Iterator<Item = ActionKind<'_>> {
        let given_kinds = [
            self.publish.as_ref().map(ActionKind::Publish),
            self.service.as_ref().map(ActionKind::Service),
            self.webhook().map(ActionKind::Webhook),
            self.alarm.as_ref().map(|raise| ActionKind::Alarm(&raise.rule)),
            self.wait.map(|length| ActionKind::Wait { length, cancel_if_changed: self.cancel_if_changed }),
        ];
        given_kinds.into_iter().flatten()
    }
}

impl Publish {
    pub fn request(&self, run: &Run, router: &TopicRouter) -> Result<Request, String> {
        let values = run.values();
        Ok(Request::publish(
            values.topic(&self.topic, router).map_err(|why| format!("publish.topic: {why}"))?,
            values.payload(&self.payload).map_err(|why| format!("publish.payload: {why}"))?,
        ))
    }
}

impl Service {
    /// `id` becomes the command's id. `product_of` looks up a device's product, and returns `None` for an unknown
    /// device.
    pub fn request(
        &self,
        run: &Run,
        id: &str,
        router: &TopicRouter,
        product_of: impl Fn(&Key) -> Option<Key>,
    ) -> Result<Request, String> {
        let values = run.values();
        let name = &values.text(&self.name).map_err(|why| format!("service.name: {why}"))?;
        if name != "property/set" {
            Key::new(name).map_err(|_| "service.name: use one level of a topic, such as reboot, or property/set")?;
        }
        let target = || {
            let device = values.text(self.device_key.as_deref().unwrap_or("{deviceKey}"))?;
            let device = Key::new(&device).map_err(|error| error.to_string())?;
            let product = if device == run.device { Some(run.product.clone()) } else { product_of(&device) };
            Ok::<_, String>((product.ok_or_else(|| format!("there is no device {device}"))?, device))
        };
        let (product, device) = target().map_err(|why| format!("service.deviceKey: {why}"))?;
        let topic = format!("/sys/{product}/{device}/thing/service/{name}");
        if router.accepts_topic(&topic) {
            return Err("service.name: a command of that name would be heard as the device's own message".into());
        }
        let params = values.json(&self.params.clone().into()).map_err(|why| format!("service.params: {why}"))?;
        let method = format!("thing.service.{}", name.replace('/', "."));
        let payload = json!({"id": id, "version": "1.0", "method": method, "params": params}).to_string();
        Ok(Request::publish(topic, payload))
    }
}

pub fn webhook_request(webhook: &Webhook, run: &Run) -> Request {
    let data = json!({
        "scene": run.scene, "run": run.id, "id": run.event, "type": run.trigger, "deviceKey": run.device,
        "productKey": run.product, "seq": run.seq, "at": run.at, "reason": run.reason,
    });
    Request::Call { webhook: webhook.clone(), values: run.values(), body: envelope("scene.triggered", run.at, data) }
}
