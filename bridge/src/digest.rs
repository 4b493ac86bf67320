//! Short digests, which tell a repeat from something new.

/// The same in every release, since stores hold it.
pub fn digest(value: &serde_json::Value) -> u64 {
    let hash = ring::digest::digest(&ring::digest::SHA256, value.to_string().as_bytes());
    hash.as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes)
}
