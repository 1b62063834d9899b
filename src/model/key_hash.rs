//! A hash of a device's key that is the same on every daemon and in every release, so that it can be stored.

/// 64-bit FNV-1a.
pub fn key_hash(key: &str) -> u64 {
    key.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
