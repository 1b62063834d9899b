//! The JSON bodies that write a device: a whole entry, and a patch of one.

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::engine::fleet::Device;
use crate::model::{Alias, Attributes, Details, Key, Registration, Timeout};

/// Replaces the device's entry. What is left out is unset, except `aliases`, `attributes`, `gateway` and `schedule`.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeviceEntry {
    /// Needed in an import. In a `PUT` it may repeat the key in the path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_key: Option<Key>,
    pub product_key: Key,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Timeout>,
    /// True unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// If left out, the stored gateway is kept. `null` removes it.
    #[serde(default, deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Key>)]
    pub gateway: Option<Option<Key>>,
    /// The name of its own schedule. If left out, the stored one is kept. `null` removes it.
    #[serde(default, deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Key>)]
    pub schedule: Option<Option<Key>>,
    /// Other names that identify the device in messages. If left out, the stored aliases are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aliases: Option<Vec<String>>,
    /// They replace all stored attributes. If left out, those are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Attributes>,
}

/// A JSON merge patch (RFC 7396) of a device's entry. What is left out stays, and `null` removes.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct DevicePatch {
    #[serde(deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    pub product_key: Option<Key>,
    #[serde(deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub name: Option<Option<String>>,
    #[serde(deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub tags: Option<Option<Vec<String>>>,
    #[serde(deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Timeout>)]
    pub timeout: Option<Option<Timeout>>,
    #[serde(deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<bool>)]
    pub enabled: Option<Option<bool>>,
    #[serde(deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Key>)]
    pub gateway: Option<Option<Key>>,
    #[serde(deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Key>)]
    pub schedule: Option<Option<Key>>,
    #[serde(deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub aliases: Option<Option<Vec<String>>>,
    /// They are merged with the stored ones. A value of `null` removes that attribute.
    #[serde(deserialize_with = "deserialize_some", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Attributes>)]
    pub attributes: Option<Option<Attributes>>,
}

impl DevicePatch {
    /// The entry after the patch. An error starts with the name of the invalid field.
    pub fn apply_to(&self, before: &DeviceEntry) -> Result<DeviceEntry, String> {
        let attributes = match &self.attributes {
            Some(Some(changes)) => Some(before.attributes.clone().unwrap_or_default().merge(changes)?),
            Some(None) => None,
            None => before.attributes.clone(),
        };
        Ok(DeviceEntry {
            device_key: before.device_key.clone(),
            product_key: self.product_key.as_ref().unwrap_or(&before.product_key).clone(),
            name: self.name.as_ref().unwrap_or(&before.name).clone(),
            tags: self.tags.as_ref().unwrap_or(&before.tags).clone().and_then(non_empty),
            timeout: self.timeout.unwrap_or(before.timeout),
            enabled: Some(self.enabled.unwrap_or(before.enabled).unwrap_or(true)),
            gateway: self.gateway.clone().map_or_else(|| before.gateway.clone(), |gateway| gateway.map(Some)),
            schedule: self.schedule.clone().map_or_else(|| before.schedule.clone(), |schedule| schedule.map(Some)),
            aliases: self.aliases.as_ref().unwrap_or(&before.aliases).clone().and_then(non_empty),
            attributes: attributes.filter(|attributes| !attributes.is_empty()),
        })
    }
}

/// Distinguishes a field that is `null`, which becomes `Some(None)`, from one that is left out.
fn deserialize_some<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl DeviceEntry {
    /// Validates the entry. An error starts with the name of the invalid field.
    pub fn into_registration(self, device: Key) -> Result<Registration, String> {
        if self.device_key.is_some_and(|key| key != device) {
            return Err("deviceKey: it differs from the key in the path".into());
        }
        if self.gateway.as_ref().and_then(Option::as_ref) == Some(&device) {
            return Err("gateway: a device cannot be its own gateway".into());
        }
        let aliases = self.aliases.map(Alias::list).transpose()?;
        let attributes = self.attributes.map(|given| Attributes::NONE.merge(&given)).transpose()?;
        Ok(Registration {
            details: Details {
                schedule: self.schedule,
                attributes,
                aliases,
                ..Details::new(self.name, self.tags.unwrap_or_default())?
            },
            product: self.product_key,
            timeout: self.timeout,
            enabled: self.enabled.unwrap_or(true),
            gateway: self.gateway,
            expected: None,
            device,
        })
    }

    /// Like [`DeviceEntry::into_registration`], for an entry that was made by changing `before` and so is complete.
    /// The gateway and the aliases are written only if they differ: reports may have moved the device to another
    /// gateway in the meantime, and writing aliases takes a lock.
    pub fn into_edit(self, device: Key, before: &Self) -> Result<Registration, String> {
        let gateway = (self.gateway != before.gateway).then(|| self.gateway.clone().flatten());
        let aliases = (self.aliases != before.aliases).then(|| self.aliases.clone().unwrap_or_default());
        let attributes = Some(self.attributes.clone().unwrap_or_default());
        let schedule = (self.schedule != before.schedule).then(|| self.schedule.clone().flatten());
        Self { gateway, schedule, aliases, attributes, ..self }.into_registration(device)
    }
}

/// The entry that leaves the device as it is. Empty lists become `None`, so that equal entries compare equal.
impl From<&Device> for DeviceEntry {
    fn from(device: &Device) -> Self {
        let (details, gateway) = (Details::clone(&device.details), device.presence.record.gateway.clone().map(Some));
        Registration { details, gateway, ..device.registration() }.into()
    }
}

impl From<Registration> for DeviceEntry {
    fn from(Registration { device, product, timeout, enabled, gateway, details, .. }: Registration) -> Self {
        Self {
            device_key: Some(device),
            product_key: product,
            aliases: non_empty(details.aliases().iter().map(|alias| alias.as_str().to_owned()).collect()),
            name: details.name,
            tags: non_empty(details.tags.into_iter().map(String::from).collect()),
            enabled: Some(enabled),
            schedule: details.schedule,
            attributes: details.attributes,
            gateway,
            timeout,
        }
    }
}

pub fn non_empty(list: Vec<String>) -> Option<Vec<String>> {
    (!list.is_empty()).then_some(list)
}
