//! Tasmota: `tele/{device}/LWT` is the birth and the will, and the rest of `tele/{device}/` reports.

use super::letter::says;
use super::pattern::first_level;
use super::{Dialect, Letter, Route};

pub struct Tasmota {
    pub trust_retained: bool,
}

impl Dialect for Tasmota {
    fn routes(&self) -> Vec<Route> {
        vec![Route::ordered("tele/+/+/#", self.trust_retained)]
    }

    fn hears(&self, topic: &str) -> bool {
        telemetry(topic).is_some()
    }

    fn read(&self, letter: &mut Letter<'_>) -> Option<()> {
        let (device, kind) = telemetry(letter.topic)?;
        let sender = letter.sender(device, "tasmota")?;
        if kind != "LWT" {
            letter.report(sender);
            return Some(());
        }
        match letter.text() {
            Some(text) if says(&text, "online") => letter.birth(sender, self.trust_retained),
            Some(text) if says(&text, "offline") => letter.will(sender),
            _ => {}
        }
        Some(())
    }
}

fn telemetry(topic: &str) -> Option<(&str, &str)> {
    first_level(topic.strip_prefix("tele/")?)
}

#[cfg(test)]
mod tests {
    use crate::ingest::dialect::testing::router;

    #[test]
    fn the_will_is_no_report() {
        let router = router("presets = ['tasmota']");
        assert_eq!(router.say("tele/plug/LWT", "Online"), ["tasmota/plug birth birth;"]);
        assert_eq!(router.say("tele/plug/LWT", "Offline"), ["tasmota/plug disconnect"]);
        assert_eq!(router.say("tele/plug/SENSOR", "{}"), ["tasmota/plug report"]);
        assert_eq!(router.say("tele/plug/1A2B/SENSOR", "{}"), ["tasmota/plug report"]);
        assert!(router.say("tele/plug/LWT", "").is_empty());
        assert!(!router.hears("cmnd/plug/POWER"));
        assert!(router.replay("tele/plug/LWT", "Online").is_empty());
    }

    #[test]
    fn trust_extends_to_retained_births_alone() {
        let router = router("presets = ['tasmota']\ntrust_retained = ['tasmota']");
        assert!(router.routes()[0].subscription.retained);
        assert_eq!(router.replay("tele/plug/LWT", "Online"), ["tasmota/plug retained birth;"]);
        assert!(router.replay("tele/plug/LWT", "Offline").is_empty());
        assert!(router.replay("tele/plug/SENSOR", "{}").is_empty());
    }
}
