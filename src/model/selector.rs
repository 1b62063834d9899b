//! The one way to say which devices are meant, in lists, counts, streams, rules, silences, campaigns and batches.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::attributes::Attributes;
use super::details::Details;
use super::key::Key;
use super::record::{Record, Status};
use super::text::fold_case;

const MAX_SEARCH: usize = 256;
/// The prefix of a query parameter that selects by an attribute, as in `attr.site`.
pub const ATTRIBUTE_PREFIX: &str = "attr.";

/// Selects the devices that match every field that is given. With none, it selects every device.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Selector {
    #[serde(alias = "product", skip_serializing_if = "Option::is_none")]
    pub product_key: Option<Key>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// The gateway that a device is behind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Key>,
    /// A device must have all of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub tags: Vec<CompactString>,
    /// A device must have all of these values. An empty value selects the devices that lack the attribute.
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
    /// Part of the device's key, in any case.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub keyword: String,
    /// Part of the device's key, its name or one of its aliases, in any case.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub q: String,
}

/// The parts of a device's [`Details`] that a selector looks at.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Labels {
    pub tags: Vec<CompactString>,
    pub attributes: Attributes,
    /// The device's name and aliases in lower case, with a tab after each. It has no other control character.
    pub names: String,
}

/// A device, as a selector is tested against it.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub key: &'a str,
    pub product: &'a Key,
    /// `None` leaves the status out of the test.
    pub status: Option<Status>,
    pub enabled: bool,
    pub gateway: Option<&'a Key>,
    pub labels: &'a Labels,
}

impl From<&Details> for Labels {
    fn from(details: &Details) -> Self {
        let names = details.name.as_deref().into_iter().chain(details.aliases().iter().map(|alias| alias.as_str()));
        Self {
            tags: details.tags.clone(),
            attributes: details.attributes().clone(),
            names: names.map(|name| fold_case(name).replace(char::is_control, "\t") + "\t").collect(),
        }
    }
}

impl<'a> Candidate<'a> {
    pub fn new(key: &'a str, record: &'a Record, labels: &'a Labels) -> Self {
        let (status, gateway) = (Some(record.status()), record.gateway.as_ref());
        Self { key, product: &record.product, status, enabled: record.enabled, gateway, labels }
    }
}

impl Selector {
    pub fn of_product(product: Key) -> Self {
        Self { product_key: Some(product), ..Self::default() }
    }

    /// Selects no device, since no key has a control character.
    pub fn nothing() -> Self {
        Self { keyword: "\n".into(), ..Self::default() }
    }

    /// Adds the product, the gateway, the tags and the attributes of `scope`. `None` if they contradict its own.
    pub fn within(mut self, scope: &Self) -> Option<Self> {
        for (own, wanted) in [(&mut self.product_key, &scope.product_key), (&mut self.gateway, &scope.gateway)] {
            if wanted.as_ref().is_some_and(|wanted| own.get_or_insert_with(|| wanted.clone()) != wanted) {
                return None;
            }
        }
        for (name, wanted) in scope.attributes.iter() {
            if self.attributes.iter().any(|(own, value)| own == name && value != wanted) {
                return None;
            }
            self.attributes.insert(name, wanted);
        }
        let missing = Vec::from_iter(scope.tags.iter().filter(|tag| !self.tags.contains(tag)).cloned());
        self.tags.extend(missing);
        Some(self)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn matches(&self, device: Candidate) -> bool {
        self.status.zip(device.status).is_none_or(|(wanted, status)| wanted == status)
            && self.enabled.is_none_or(|wanted| wanted == device.enabled)
            && self.gateway.as_ref().is_none_or(|wanted| Some(wanted) == device.gateway)
            && self.matches_registry(device)
    }

    /// Tests only what changes through a write to the registry. It leaves out the status, `enabled` and the gateway,
    /// which can change in the same event in which a device goes online or offline.
    pub fn matches_registry(&self, Candidate { key, product, labels, .. }: Candidate) -> bool {
        let is_found = |part: &str, names: &str| {
            let part = fold_case(part);
            !part.contains(char::is_control) && (names.contains(&part) || fold_case(key).contains(&part))
        };
        self.product_key.as_ref().is_none_or(|wanted| wanted == product)
            && self.tags.iter().all(|tag| labels.tags.contains(tag))
            && self.attributes.iter().all(|(name, value)| labels.attributes.get(name) == value)
            && (self.keyword.is_empty() || is_found(&self.keyword, ""))
            && (self.q.is_empty() || is_found(&self.q, &labels.names))
    }

    /// Whether it looks at more of a device's [`Labels`] than the tags.
    pub fn needs_all_labels(&self) -> bool {
        !self.attributes.is_empty() || !self.q.is_empty()
    }

    /// Refuses values that no device could have. An error starts with the field at fault.
    pub fn check(&self) -> Result<(), String> {
        match [("keyword", &self.keyword), ("q", &self.q)].iter().find(|(_, text)| text.chars().count() > MAX_SEARCH) {
            Some((field, _)) => Err(format!("{field}: use at most {MAX_SEARCH} characters")),
            None => Details::new(None, self.tags.iter().map(ToString::to_string).collect()).map(drop),
        }
    }

    /// The selector as query parameters.
    pub fn to_query(&self) -> Vec<(String, String)> {
        let single = [
            ("product", self.product_key.as_ref().map(Key::to_string)),
            ("status", self.status.map(|status| status.name().to_owned())),
            ("enabled", self.enabled.map(|enabled| enabled.to_string())),
            ("gateway", self.gateway.as_ref().map(Key::to_string)),
            ("keyword", Some(self.keyword.clone()).filter(|text| !text.is_empty())),
            ("q", Some(self.q.clone()).filter(|text| !text.is_empty())),
        ];
        (single.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))))
            .chain(self.tags.iter().map(|tag| ("tag".to_owned(), tag.to_string())))
            .chain(self.attributes.iter().map(|(name, value)| (format!("{ATTRIBUTE_PREFIX}{name}"), value.to_owned())))
            .collect()
    }
}

/// Such as `product meter, tag roof, site=s7`. It is empty for an empty selector.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |(name, value): (String, String)| match (name.strip_prefix(ATTRIBUTE_PREFIX), name.as_str()) {
            (Some(attribute), _) if value.is_empty() => format!("no {attribute}"),
            (Some(attribute), _) => format!("{attribute}={value}"),
            (None, "q") => format!("search {value}"),
            (None, _) => format!("{name} {value}"),
        };
        f.write_str(&Vec::from_iter(self.to_query().into_iter().map(describe)).join(", "))
    }
}
