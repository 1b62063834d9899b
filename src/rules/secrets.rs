//! Replaces the secrets in a rule with masks, such as `<secret:1f0c93ab>`, and masks with secrets.
//!
//! A mask stays the same while its secret does, so rules can be compared, and a rule that was read can be written back.
//! A mask is accepted only for the server that the secret was stored for. Otherwise a user could obtain a secret by
//! pointing the rule at a server of their own.

use super::Rule;
use crate::notify::MASK_START;

pub(super) fn mask<R: Rule>(mut rule: R, salt: u64) -> R {
    for secret in rule.secrets() {
        *secret.value = secret.mask(salt);
    }
    rule.hide_internals();
    rule
}

pub(super) fn unmask<R: Rule>(rule: &mut R, mut old: Option<R>, salt: u64) -> Result<(), String> {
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
