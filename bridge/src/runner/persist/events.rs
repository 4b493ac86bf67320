//! An event that awaits its acknowledgement: the nonce of its fingerprint, the position of its
//! workflow's event before it, and then its text.

use std::sync::Arc;

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec;

/// A workflow's last event lists every step, and comes again after each extension.
const DEFLATE_FROM_BYTES: usize = 2_048;
/// These marks are new in format 2. Plain text begins with `{`.
const FIRST: u8 = b'f';
const AFTER: u8 = b'p';
const DEFLATED: u8 = b'z';

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Previous {
    None,
    At(u64),
    /// Format 1 does not say.
    Unknown,
}

pub fn to_record(nonce: u64, previous: Previous, text: &str) -> Arc<[u8]> {
    let mut record = nonce.to_be_bytes().to_vec();
    match previous {
        Previous::None => record.push(FIRST),
        Previous::At(position) => record.extend([AFTER].into_iter().chain(position.to_be_bytes())),
        Previous::Unknown => {}
    }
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

pub fn previous_of(record: &[u8]) -> Previous {
    split(record).0
}

pub fn text_of(record: &[u8]) -> String {
    match split(record).1 {
        [DEFLATED, deflated @ ..] => {
            String::from_utf8_lossy(&decompress_to_vec(deflated).unwrap_or_default()).into_owned()
        }
        text => String::from_utf8_lossy(text).into_owned(),
    }
}

fn split(record: &[u8]) -> (Previous, &[u8]) {
    match record.get(size_of::<u64>()..).unwrap_or_default() {
        [FIRST, text @ ..] => (Previous::None, text),
        [AFTER, rest @ ..] => match rest.split_first_chunk() {
            Some((position, text)) => (Previous::At(u64::from_be_bytes(*position)), text),
            None => (Previous::Unknown, rest),
        },
        text => (Previous::Unknown, text),
    }
}
