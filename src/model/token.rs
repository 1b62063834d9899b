//! Random names for runs, locks and claims.

/// 16 hex digits. It only has to differ from others, and must not be used as a secret.
pub fn random_token() -> String {
    format!("{:016x}", rand::random::<u64>())
}
