//! What other languages write and JSON does not allow. One such value must not cost its message.

const NO_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// With `null` for each number that is none, and U+FFFD for each half of a cut emoji.
pub fn mended(json: &str) -> String {
    let (mut mended, mut rest, mut is_in_text) = (String::with_capacity(json.len()), json, false);
    while let Some(first) = rest.chars().next() {
        let no_number = NO_NUMBERS.iter().find(|word| !is_in_text && rest.starts_with(**word));
        let (len, instead) = match (first, escaped_unit(rest), no_number) {
            (_, _, Some(word)) => (word.len(), Some("null")),
            (_, Some(0xd800..0xdc00), _)
                if matches!(escaped_unit(&rest[6..]), Some(0xdc00..0xe000)) =>
            {
                (12, None)
            }
            (_, Some(0xd800..0xe000), _) => (6, Some("\u{fffd}")),
            ('\\', ..) => (1 + rest[1..].chars().next().map_or(0, char::len_utf8), None),
            _ => (first.len_utf8(), None),
        };
        is_in_text ^= first == '"';
        mended.push_str(instead.unwrap_or(&rest[..len]));
        rest = &rest[len..];
    }
    mended
}

fn escaped_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_json_forbids_is_changed() {
        let sent = r#"{"a": NaN, "b": [-Infinity], "NaN\"": "방\ud83d", "c": "\ud83d\ude00\ude00\\ud83d"}"#;
        let meant = r#"{"a": null, "b": [null], "NaN\"": "방�", "c": "\ud83d\ude00�\\ud83d"}"#;
        assert_eq!(super::mended(sent), meant);
        assert_eq!(super::mended("\"\\"), "\"\\");
    }
}
