//! What a user should know before a scene is written.

use super::Scenes;
use super::action::ActionKind;
use super::rule::Scene;
use crate::features::alarms::Cause;
use crate::model::Key;
use crate::redis::StoreResult;

impl Scenes {
    pub(super) async fn warnings(&self, name: &Key, new: &Scene) -> StoreResult<Vec<String>> {
        let (scenes, rules) = tokio::try_join!(self.rules.current(), self.alarms.rules.current())?;
        let mut warnings = Vec::new();
        if scenes.get(name).is_some_and(|old| old.fingerprint(None) != new.fingerprint(None)) {
            let waiting = self.run_store.count_waiting(name).await?;
            warnings.extend(
                (waiting > 0)
                    .then(|| format!("other steps or another trigger cancel its waiting runs, which are {waiting}")),
            );
        }
        for action in &new.actions {
            if let ActionKind::Alarm(rule) = action.kind()
                && rules.get(rule).is_none_or(|rule| rule.trigger != Cause::Scene)
            {
                warnings.push(format!(
                    "it cannot raise an alarm until there is an alarm rule {rule} whose trigger is scene"
                ));
            }
        }
        Ok(warnings)
    }
}
