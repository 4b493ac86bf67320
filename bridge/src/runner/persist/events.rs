//! An event that awaits its acknowledgement: the nonce of its fingerprint, and then its text.

use std::sync::Arc;

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec;

/// A workflow's last event lists every step, and comes again after each extension.
const DEFLATE_FROM_BYTES: usize = 2_048;
/// New in format 2. Plain text begins with `{`.
const DEFLATED: u8 = b'z';

pub fn to_record(nonce: u64, text: &str) -> Arc<[u8]> {
    let mut record = nonce.to_be_bytes().to_vec();
    if text.len() < DEFLATE_FROM_BYTES {
        record.extend(text.as_bytes());
    } else {
        record.push(DEFLATED);
        record.extend(compress_to_vec(text.as_bytes(), 1));
    }
    record.into()
}

pub fn nonce_of(record: &[u8]) -> u64 {
    record.first_chunk().copied().map_or(0, u64::from_be_bytes)
}

pub fn text_of(record: &[u8]) -> String {
    match record.get(size_of::<u64>()..).unwrap_or_default() {
        [DEFLATED, deflated @ ..] => {
            String::from_utf8_lossy(&decompress_to_vec(deflated).unwrap_or_default()).into_owned()
        }
        text => String::from_utf8_lossy(text).into_owned(),
    }
}
