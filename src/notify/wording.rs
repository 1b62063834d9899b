//! Puts notices into English or Chinese, as plain text. Each channel then makes sure that the text is shown as it is.
//!
//! Whatever a device or a user chose is cut to a length and kept on one line, so it cannot pass for a line of ours.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use percent_encoding::utf8_percent_encode;

use super::notice::{DeviceDescription, DeviceState, IncidentStage, News, Notice, Subject, severity};
use super::template::RESERVED;
use crate::model::{Language, Millis, affects_layout};
use crate::runtime::settings::Settings;

/// The most UTF-16 units in a text's heading and lines. Slack has the lowest limit, with 3,000 characters.
pub(super) const MAX_LENGTH: usize = 2800;

/// Formats the first string for English, and the second for Chinese.
macro_rules! say {
    ($wording:expr, $english:literal, $chinese:literal) => {
        match $wording.language {
            Language::English => format!($english),
            Language::Chinese => format!($chinese),
        }
    };
}

#[derive(Clone)]
pub struct Wording {
    pub language: Language,
    zone: TimeZone,
    /// Ends with a slash.
    console_url: String,
}

/// A message for people.
pub struct Text {
    /// For an e-mail. Apart from a tag in brackets, it is the same for an alarm and for its resolution.
    pub subject: String,
    /// A tag in brackets, and one sentence.
    pub heading: String,
    pub lines: Vec<String>,
    pub link: String,
    pub link_label: String,
}

impl Text {
    /// The heading and the lines.
    pub fn body(&self) -> String {
        std::iter::once(&self.heading).chain(&self.lines).join("\n")
    }

    pub fn with_link(&self) -> String {
        format!("{}\n{}", self.body(), self.link)
    }
}

impl Wording {
    pub fn new(settings: &Settings) -> Self {
        let zone = settings.alarms.time_zone.as_ref().map_or_else(TimeZone::system, |zone| zone.rules().clone());
        Self { language: settings.alarms.language, zone, console_url: settings.http.console_url() }
    }

    /// For the sentences that programs get.
    pub fn english() -> Self {
        Self { language: Language::English, zone: TimeZone::UTC, console_url: "http://localhost/".into() }
    }

    pub fn with_language(&self, language: Option<Language>) -> Self {
        Self { language: language.unwrap_or(self.language), ..self.clone() }
    }

    /// One notice in full, or several as a digest with a line for each.
    pub fn text(&self, notices: &[Notice]) -> Text {
        let (subject, heading, lines, link) = match notices {
            [notice] if notice.news == News::Test => {
                (self.heading(notice), self.heading(notice), Vec::new(), self.link(notice))
            }
            [notice] => {
                let subject = format!("[{}] {}", self.tag(notice), self.topic(notice));
                (subject, self.heading(notice), self.details(notice), self.link(notice))
            }
            _ => {
                let (count, unresolved) = (notices.len(), notices.iter().filter(|it| it.news != News::Resolved));
                let most_urgent = unresolved.max_by_key(|it| (it.news == News::Raised, severity(&it.level)));
                let tag = most_urgent.or(notices.last()).map(|notice| self.tag(notice)).unwrap_or_default();
                let heading = say!(self, "[{tag}] {count} notices", "[{tag}] {count} 条通知");
                let line = |notice: &Notice| format!("{} {}", self.format(notice.at, "%T"), self.heading(notice));
                (heading.clone(), heading, notices.iter().map(line).collect(), format!("{}#/alarms", self.console_url))
            }
        };
        let (lines, link_label) = (self.fit(&heading, lines), say!(self, "Open in presenced", "在 presenced 中查看"));
        Text { subject, heading, lines, link, link_label }
    }

    fn fit(&self, heading: &str, mut lines: Vec<String>) -> Vec<String> {
        let mut length = heading.encode_utf16().count();
        let fits = |line: &&String| {
            length += line.encode_utf16().count() + 1;
            length <= MAX_LENGTH
        };
        let more = lines.split_off(lines.iter().take_while(fits).count()).len();
        lines.extend((more > 0).then(|| say!(self, "… and {more} more lines", "…… 另有 {more} 行")));
        lines
    }

    fn heading(&self, notice: &Notice) -> String {
        format!("[{}] {}", self.tag(notice), self.sentence(notice))
    }

    fn tag(&self, notice: &Notice) -> String {
        match (notice.news, notice.level.as_str()) {
            (News::Resolved, _) => say!(self, "resolved", "已恢复"),
            (News::Acknowledged, _) => say!(self, "acknowledged", "已确认"),
            (News::Test, _) => say!(self, "test", "测试"),
            (_, "critical") => say!(self, "critical", "严重"),
            (_, "warning") => say!(self, "warning", "警告"),
            (_, "info") => say!(self, "info", "提示"),
            (_, level) => one_line(level, 32),
        }
    }

    /// What it is about, in words that stay true after it has resolved.
    fn topic(&self, notice: &Notice) -> String {
        match &notice.subject {
            Subject::Devices { state, .. } => format!("{}: {}", self.who(notice), self.state(*state)),
            Subject::Incident { cause, scope, .. } => {
                let cause = self.cause(cause, scope);
                say!(self, "Incident: {cause}", "事件：{cause}")
            }
            Subject::Blind { .. } => say!(self, "presenced cannot hear the fleet", "presenced 无法接收设备消息"),
        }
    }

    /// What has happened, in one sentence.
    pub fn sentence(&self, notice: &Notice) -> String {
        let (who, rule, is) = (self.who(notice), &notice.rule, if notice.count == 1 { "is" } else { "are" });
        match (notice.news, &notice.subject) {
            (News::Test, _) => {
                say!(self, "This is a test of {rule} in presenced", "这是 presenced 中 {rule} 的测试消息")
            }
            (News::Acknowledged, _) => {
                let by = notice
                    .acknowledged_by
                    .as_ref()
                    .map_or_else(|| say!(self, "Someone", "有人"), |by| one_line(by, 60));
                if let Subject::Incident { cause, scope, .. } = &notice.subject {
                    let cause = self.cause(cause, scope);
                    return say!(
                        self,
                        "{by} is handling the incident that affects {cause}",
                        "{by} 正在处理 {cause} 的事件"
                    );
                }
                let topic = self.topic(notice);
                say!(self, "{by} is handling this: {topic}", "{by} 正在处理：{topic}")
            }
            (_, Subject::Incident { cause, scope, of, stage, .. }) => self.incident(
                &self.cause(cause, scope),
                cause.is_empty() && scope.is_empty(),
                notice.count,
                *of,
                *stage,
            ),
            (News::Resolved, Subject::Blind { is_withdrawn: true, .. }) => say!(
                self,
                "The alarm that presenced cannot hear the fleet has been closed",
                "presenced 无法接收设备消息的告警已关闭"
            ),
            (News::Resolved, Subject::Blind { .. }) => {
                say!(self, "presenced hears the fleet again", "presenced 已恢复接收设备消息")
            }
            (_, Subject::Blind { cause, .. }) => format!("{}: {}", self.topic(notice), one_line(cause, 300)),
            (News::Resolved, Subject::Devices { have_recovered: false, .. }) => {
                say!(self, "The alarm for {who} has been closed", "{who} 的告警已关闭")
            }
            (News::Resolved, Subject::Devices { state: DeviceState::Unstable, .. }) => {
                say!(self, "{who} {is} stable again", "{who} 已恢复稳定")
            }
            (News::Resolved, _) => say!(self, "{who} {is} online", "{who} 已上线"),
            (_, Subject::Devices { state, covered, .. }) => {
                let (state, behind) = (self.state(*state), HumanCount(*covered));
                match covered {
                    0 => say!(self, "{who} {is} {state}", "{who} {state}"),
                    _ => {
                        say!(self, "{who} {is} {state}, with {behind} behind", "{who} {state}，其下有 {behind} 台设备")
                    }
                }
            }
        }
    }

    fn incident(&self, cause: &str, is_fleet: bool, count: u64, of: u64, stage: IncidentStage) -> String {
        let (count, of) = (HumanCount(count), HumanCount(of));
        match stage {
            IncidentStage::Suspected | IncidentStage::Confirmed if is_fleet => say!(
                self,
                "The whole fleet is silent, although the broker answers: {count} of {of} devices so far",
                "全部设备静默，而 Broker 仍有响应：目前 {of} 台中有 {count} 台"
            ),
            IncidentStage::Suspected => say!(
                self,
                "{cause} has fallen silent: {count} of {of} devices so far",
                "{cause} 已静默：目前 {of} 台中有 {count} 台"
            ),
            IncidentStage::Confirmed => {
                say!(self, "{cause} is down: {count} of {of} devices", "{cause} 故障：{of} 台中有 {count} 台")
            }
            IncidentStage::Recovered(0) => {
                say!(
                    self,
                    "{cause} is back: {count} of {of} devices were down",
                    "{cause} 已恢复：{of} 台中曾有 {count} 台故障"
                )
            }
            IncidentStage::Recovered(left) => {
                let is = if left == 1 { "is" } else { "are" };
                say!(
                    self,
                    "{cause} is back: {count} of {of} devices were down, and {left} still {is}",
                    "{cause} 已恢复：{of} 台中曾有 {count} 台故障，仍有 {left} 台未恢复"
                )
            }
            IncidentStage::Passed => {
                say!(self, "{cause} is reporting again, before it timed out", "{cause} 已在超时之前恢复上报")
            }
            IncidentStage::Merged => say!(self, "{cause} is part of a larger incident", "{cause} 已并入更大的事件"),
            IncidentStage::Withdrawn => say!(
                self,
                "{cause} is no longer watched: its rule or its devices were removed",
                "{cause} 已不再监控：规则或设备已移除"
            ),
        }
    }

    /// Such as `carrier=c1 and model=m2`. An empty cause stands for all of its rule's `scope`.
    pub fn cause(&self, cause: &BTreeMap<String, String>, scope: &str) -> String {
        match cause.is_empty() {
            true if !scope.is_empty() => one_line(scope, 200),
            true => say!(self, "the whole fleet", "全部设备"),
            false => cause
                .iter()
                .map(|(name, value)| one_line(&format!("{name}={value}"), 100))
                .join(&say!(self, " and ", " 且 ")),
        }
    }

    fn who(&self, notice: &Notice) -> String {
        match (&notice.devices[..], HumanCount(notice.count)) {
            ([device], HumanCount(1)) => device_name(device),
            (_, count) => say!(self, "{count} devices", "{count} 台设备"),
        }
    }

    fn state(&self, state: DeviceState) -> String {
        match state {
            DeviceState::Online => say!(self, "online", "已上线"),
            DeviceState::Offline => say!(self, "offline", "离线"),
            DeviceState::Unstable => say!(self, "unstable", "不稳定"),
            DeviceState::NeverSeen => say!(self, "registered but never heard", "已注册但从未上报"),
        }
    }

    fn details(&self, notice: &Notice) -> Vec<String> {
        let (since, rule) = (self.time(notice.since), &notice.rule);
        let comment = notice.comment.as_ref().map(|comment| one_line(comment, 500));
        let is_unanswered = notice.is_escalated || notice.news == News::Reminder;
        let more = HumanCount(notice.count.saturating_sub(notice.devices.len() as u64));
        let facts = [
            comment.map(|comment| say!(self, "Comment: {comment}", "备注：{comment}")),
            is_unanswered.then(|| say!(self, "Nobody has acknowledged this yet.", "尚无人确认。")),
            Some(match notice.news {
                News::Resolved => say!(
                    self,
                    "The alarm began {since}, under the presenced rule {rule}",
                    "告警开始于 {since}，presenced 规则 {rule}"
                ),
                _ => say!(
                    self,
                    "Since {since}, under the presenced rule {rule}",
                    "开始于 {since}，presenced 规则 {rule}"
                ),
            }),
        ];
        let rest =
            (more.0 > 0 && !notice.devices.is_empty()).then(|| say!(self, "… and {more} more", "…… 另有 {more} 台"));
        facts.into_iter().flatten().chain(notice.devices.iter().map(|device| self.device(device))).chain(rest).collect()
    }

    fn device(&self, device: &DeviceDescription) -> String {
        let heard = device.last_seen.map(|at| self.time(at)).map(|at| say!(self, "last heard {at}", "最后上报 {at}"));
        let parts = [Some(device_name(device)), Some(attribute_list(device)).filter(|it| !it.is_empty()), heard];
        format!("• {}", parts.into_iter().flatten().join(" · "))
    }

    /// The console's page for it.
    pub fn link(&self, notice: &Notice) -> String {
        // The console takes the keys `.` and `..` with a `+` before them.
        let escaped = |key: &str| match key {
            "." | ".." => format!("+{key}"),
            _ => utf8_percent_encode(key, RESERVED).to_string(),
        };
        let route = match (&notice.subject, &notice.devices[..]) {
            (Subject::Incident { id, .. }, _) => format!("incidents/{id}"),
            _ if notice.news == News::Test => "rules".into(),
            (_, [device]) if notice.count == 1 => format!("devices/{}", escaped(&device.device_key)),
            _ if notice.news == News::Resolved => format!("alarms?state=resolved&rule={}", escaped(&notice.rule)),
            _ => format!("alarms?rule={}", escaped(&notice.rule)),
        };
        format!("{}#/{route}", self.console_url)
    }

    pub fn time(&self, at: Millis) -> String {
        self.format(at, "%F %T %Z")
    }

    fn format(&self, at: Millis, pattern: &str) -> String {
        let time = Timestamp::from_millisecond(at).unwrap_or_default();
        time.to_zoned_datetime(self.zone.clone()).strftime(pattern).to_string()
    }
}

/// Such as `Boiler room (m1)`.
fn device_name(DeviceDescription { device_key, name, .. }: &DeviceDescription) -> String {
    let key = one_line(device_key, 80);
    name.as_ref().map_or_else(|| key.clone(), |name| format!("{} ({key})", one_line(name, 80)))
}

pub(super) fn attribute_list(device: &DeviceDescription) -> String {
    one_line(&device.attributes.to_string(), 200)
}

/// Replaces whatever would start a line or turn the direction of the text around, and cuts it to `limit` characters.
pub(super) fn one_line(text: &str, limit: usize) -> String {
    let cut = text.chars().nth(limit).map(|_| '…');
    text.chars().take(limit).map(|c| if affects_layout(c) { ' ' } else { c }).chain(cut).collect()
}

pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
