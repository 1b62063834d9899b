//! Digests of content, for names that are stored or shown.

/// The first `length` bytes of the SHA-256 of `content`, in hex.
pub fn hex_digest(content: &[u8], length: usize) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, content);
    digest.as_ref()[..length].iter().map(|byte| format!("{byte:02x}")).collect()
}
