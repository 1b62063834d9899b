//! Masks for the secrets in a rule, such as `<secret:1f0c93ab>`.
//!
//! A mask stays the same while its secret does, so rules can be compared, and a rule that was read
//! can be written back. It holds only for the server that the secret was meant for: otherwise,
//! changing a URL would be a way to read a secret.

use ring::hmac;
use url::Url;

use super::Rule;

const MASK_START: &str = "<secret:";

pub struct SecretField<'a> {
    field: String,
    value: &'a mut String,
    server: String,
    is_url: bool,
}

impl<'a> SecretField<'a> {
    /// A URL, of which only the scheme, host and port are shown.
    pub fn url(field: String, url: &'a mut String) -> Self {
        Self { field, server: origin(url), value: url, is_url: true }
    }

    /// Text that is used in requests to `url`.
    pub fn text(field: String, text: &'a mut String, url: &str) -> Self {
        Self { field, value: text, server: origin(url), is_url: false }
    }

    fn mask(&self, salt: u64) -> String {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &salt.to_be_bytes()), self.value.as_bytes());
        let mask = format!("{MASK_START}{:08x}>", crc32fast::hash(tag.as_ref()));
        match self.is_url {
            true if self.value.trim_end_matches('/') == self.server => self.value.clone(),
            true => format!("{}/{mask}", self.server),
            false => mask,
        }
    }
}

/// The part of a URL that holds no secret.
pub fn origin(url: &str) -> String {
    Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

pub(super) fn hide<R: Rule>(mut rule: R, salt: u64) -> R {
    for secret in rule.secrets() {
        *secret.value = secret.mask(salt);
    }
    rule
}

pub(super) fn restore<R: Rule>(rule: &mut R, mut old: Option<R>, salt: u64) -> Result<(), String> {
    let known = old.as_mut().map(R::secrets).unwrap_or_default();
    for masked in rule.secrets().into_iter().filter(|secret| secret.value.contains(MASK_START)) {
        let found = known.iter().find(|known| known.server == masked.server && known.mask(salt) == *masked.value);
        let unknown = || {
            format!(
                "{}: this mask is not one that the stored rule has for this server; give the real value",
                masked.field
            )
        };
        *masked.value = found.ok_or_else(unknown)?.value.clone();
    }
    Ok(())
}
