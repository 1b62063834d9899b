//! A campaign, as users write it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::version::Version;
use crate::engine::ingest::TopicRouter;
use crate::model::{DEFAULT_MODULE, DurationMs, MAX_NOTE_TEXT, Selector, flattened};
use crate::notify::{SecretField, digest, origin};
use crate::rules::{Rule, RuleKind};
use crate::runtime::check_rate;

const MAX_ATTEMPTS: u32 = 100;
const LONGEST_WAIT: DurationMs = DurationMs::seconds(30 * 86_400);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Campaign {
    /// `productKey` is required.
    #[serde(flatten, deserialize_with = "flattened")]
    pub(super) selector: Selector,
    #[serde(default = "default_module")]
    pub(super) module: String,
    pub(super) version: String,
    /// Where devices download the firmware. A URL with a query or a password is shown masked.
    pub(super) url: String,
    /// In bytes.
    pub(super) size: u64,
    pub(super) sign: String,
    pub(super) sign_method: String,
    /// Passed on to devices.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub(super) ext_data: Map<String, Value>,
    /// Offers a second.
    #[serde(default = "default_rate")]
    pub(super) rate: f64,
    /// The campaign halts when more devices than this are failing. Between 0 and 1, it is a share of the devices tried.
    pub(super) abort_above: Option<f64>,
    /// This many devices must succeed with the file before more are offered it. A failure among them halts the campaign.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) first_wave: Option<u32>,
    /// The most offers of one file to one device.
    #[serde(default = "default_attempts")]
    pub(super) attempts: u32,
    /// The time from a failure to the next offer, unless the device reconnects or reports its version sooner.
    #[serde(default = "default_retry_after")]
    pub(super) retry_after: DurationMs,
    /// An upgrade that shows no progress for this long has failed.
    #[serde(default = "default_timeout")]
    pub(super) timeout: DurationMs,
    /// Also offer the firmware to devices on a higher version.
    #[serde(default)]
    pub(super) downgrade: bool,
    /// Offer the firmware only to devices on this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) from_version: Option<String>,
    /// If left out, the campaign stays paused or active as it is.
    pub(super) paused: Option<bool>,
}

fn default_module() -> String {
    DEFAULT_MODULE.into()
}

fn default_rate() -> f64 {
    100.0
}

fn default_attempts() -> u32 {
    3
}

fn default_retry_after() -> DurationMs {
    DurationMs::seconds(60)
}

fn default_timeout() -> DurationMs {
    DurationMs::seconds(900)
}

impl Campaign {
    /// Whether a device that runs `version` should be offered this one.
    pub(super) fn outdates(&self, version: &str) -> bool {
        let is_source = self.from_version.as_ref().is_none_or(|from| Version::of(version).is(&Version::of(from)));
        !self.is_version(version) && (self.downgrade || !self.is_older_than(version)) && is_source
    }

    pub(super) fn is_version(&self, version: &str) -> bool {
        Version::of(version).is(&Version::of(&self.version))
    }

    pub(super) fn is_older_than(&self, version: &str) -> bool {
        Version::of(version).is_ahead_of(&Version::of(&self.version))
    }

    /// When several campaigns select the same device and module, only the one with the greatest precedence applies.
    pub(super) fn precedence(&self) -> impl Ord {
        (self.downgrade, Version::of(&self.version))
    }

    /// A digest of the file's address and checksum. When it changes, devices that failed get their attempts back.
    pub(super) fn file_id(&self) -> String {
        digest(&json!([self.url, self.size, self.sign, self.sign_method]).to_string())[..8].to_owned()
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused == Some(true)
    }

    pub(super) fn offer(&self) -> String {
        let Self { version, module, url, size, sign, sign_method, ext_data, .. } = self;
        let data = json!({
            "version": version, "module": module, "url": url, "size": size,
            "sign": sign, "signMethod": sign_method, "extData": ext_data,
        });
        // Devices keep the id in a signed 32-bit number.
        json!({"code": "200", "id": rand::random_range(1..i32::MAX), "message": "success", "data": data}).to_string()
    }
}

impl Rule for Campaign {
    const KIND: RuleKind = RuleKind { noun: "OTA campaign", limit: 100 };

    fn check(&self, _: &TopicRouter) -> Result<(), String> {
        self.selector.check()?;
        check_rate(self.rate)?;
        let texts = [("module", &self.module), ("version", &self.version), ("signMethod", &self.sign_method)];
        let is_text = |text: &str| (1..=MAX_NOTE_TEXT).contains(&text.len()) && text.trim() == text;
        let waits = [("retryAfter", self.retry_after), ("timeout", self.timeout)];
        if self.selector.product_key.is_none() {
            Err("productKey: a campaign is for one product; name it".into())
        } else if self.selector.status.is_some() {
            Err("status: a campaign waits for each device to be online; leave it out".into())
        } else if self.selector.enabled == Some(false) {
            Err("enabled: a disabled device gets no offer; leave it out".into())
        } else if self.first_wave == Some(0) {
            Err("firstWave: use 1 or more, or leave it out".into())
        } else if self.from_version.as_ref().is_some_and(|from| !is_text(from) || self.is_version(from)) {
            Err("fromVersion: use another version than the one that is offered".into())
        } else if let Some((field, _)) = texts.iter().find(|(_, text)| !is_text(text)) {
            Err(format!("{field}: use 1 to {MAX_NOTE_TEXT} bytes, with no space at either end"))
        } else if !url::Url::parse(&self.url).is_ok_and(|url| url.has_host()) {
            Err("url: write the whole address, such as https://example.com/2.0.0.bin".into())
        } else if self.size == 0 {
            Err("size: give the length of the file in bytes".into())
        } else if self.sign.trim().is_empty() {
            Err("sign: give the checksum of the file".into())
        } else if self.abort_above.is_some_and(|limit| limit < 0.0 || (limit > 1.0 && limit.fract() != 0.0)) {
            Err("abortAbove: use a number of devices, such as 20, or a share, such as 0.1".into())
        } else if !(1..=MAX_ATTEMPTS).contains(&self.attempts) {
            Err(format!("attempts: use 1 to {MAX_ATTEMPTS}"))
        } else if let Some((field, _)) = waits.iter().find(|(_, wait)| *wait > LONGEST_WAIT) {
            Err(format!("{field}: use at most {LONGEST_WAIT}"))
        } else if self.timeout < DurationMs::seconds(1) {
            Err("timeout: use 1s or more".into())
        } else {
            Ok(())
        }
    }

    fn inherit(&mut self, old: Option<&Self>) {
        self.paused.get_or_insert(old.is_some_and(Self::is_paused));
    }

    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        // A query or a password makes the URL a secret. `<` matches a URL that has already been masked.
        match (self.url.contains(['?', '@', '<']), origin(&self.url).contains("://")) {
            (false, _) => Vec::new(),
            (true, true) => vec![SecretField::url("url".into(), &mut self.url)],
            (true, false) => vec![SecretField::text("url".into(), &mut self.url, "")],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbered_versions_have_an_order_and_others_only_differ() {
        for (target, downgrade, running, is_outdated) in [
            ("1.10.0", false, "1.9.7", true),
            ("1.10.0", false, "v1.10", false),
            ("1.10.0", false, "2.0.0", false),
            ("1.10.0", true, "2.0.0", true),
            ("1.10.0", true, "1.10.0", false),
            ("1.10.0", false, "1.10.0-rc1", true),
            ("1.10.0", false, "2.0.0-rc1", false),
            ("1.10.0", false, "1.10.0+build7", false),
            ("1.10.0+build8", false, "1.10.0+build7", true),
            ("1.10.0", false, "1.10.0 ", false),
            ("1.10.0-rc2", false, "1.10.0", false),
            ("1.10.0-rc2", false, "1.10.0-rc1", true),
            ("app-b", false, "app-c", true),
            ("app-b", false, "app-b", false),
        ] {
            let file = json!({
                "version": target, "downgrade": downgrade, "url": "", "size": 1, "sign": "", "signMethod": "",
            });
            let campaign: Campaign = serde_json::from_value(file).unwrap();
            assert_eq!(campaign.outdates(running), is_outdated, "{running} to {target}");
        }
    }
}
