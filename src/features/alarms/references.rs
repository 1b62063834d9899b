//! Checks that what a rule, a contact or a silence names is there: contacts, schedules and an SMTP server.

use super::{Alarms, Policy};
use crate::features::schedules::unknown_schedule;
use crate::http::Problem;
use crate::model::Key;
use crate::notify::Channel;
use crate::redis::StoreResult;
use crate::rules::routes::WriteOptions;

pub(super) struct References {
    /// `None` in a dry run, since `apply` may be about to create what is missing.
    policy: Option<Policy>,
    can_send_email: bool,
}

impl Alarms {
    pub(super) async fn references(&self, options: WriteOptions) -> StoreResult<References> {
        let policy = if options.dry_run { None } else { Some(self.policy().await?) };
        Ok(References { policy, can_send_email: self.transport.can_send_email() })
    }

    /// Names a rule, a contact or a silence that uses the schedule, if any does.
    pub(super) async fn user_of_schedule(&self, schedule: &Key) -> StoreResult<Option<String>> {
        let (policy, wanted, now) = (self.policy().await?, Some(schedule), crate::model::now());
        let rule = policy.rules.iter().find(|(_, it)| it.escalate.iter().any(|step| step.schedule.as_ref() == wanted));
        let contact = policy.contacts.iter().find(|(_, it)| it.schedule.as_ref() == wanted);
        let silence = policy.silences.iter().find(|(_, it)| it.schedule.as_ref() == wanted && it.end() > now);
        Ok((rule.map(|(name, _)| format!("the alarm rule {name}")))
            .or(contact.map(|(name, _)| format!("the contact {name}")))
            .or(silence.map(|(name, _)| format!("the silence {name}"))))
    }
}

impl References {
    /// `parent` is what comes before the field `schedule`, such as `escalate[0].`.
    pub fn check_schedule(&self, parent: &str, name: Option<&Key>) -> Result<(), Problem> {
        match name.zip(self.policy.as_ref()).filter(|(name, policy)| policy.timetable.get(name).is_none()) {
            Some((name, _)) => Err(Problem::invalid(format!("{parent}{}", unknown_schedule(name)))),
            None => Ok(()),
        }
    }

    pub fn check_channels(&self, field: &str, channels: &[Channel]) -> Result<(), Problem> {
        for (index, channel) in channels.iter().enumerate() {
            let is_missing =
                |name: &&Key| self.policy.as_ref().is_some_and(|policy| policy.contacts.get(name).is_none());
            if let Some(name) = channel.contact.as_ref().filter(is_missing) {
                let name = name.as_str();
                return Err(Problem::invalid(format!(
                    "{field}[{index}].contact: there is no contact {name:?}; create it first"
                )));
            } else if channel.kind_name() == "email" && !self.can_send_email {
                return Err(Problem::invalid(format!(
                    "{field}[{index}].email: set smtp.url and smtp.from in the daemon's settings first"
                )));
            }
        }
        Ok(())
    }
}
