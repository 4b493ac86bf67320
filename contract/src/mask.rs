//! Hides tokens and utterances in a text that is kept. Each hidden letter becomes a filler of the
//! same size, so the bridge reads the masked text as it read the real one, even if that is no JSON.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::fold_name;
use super::spelling::Shape;

/// A name that contains one of these holds a credential, or a person's words.
const PRIVATE: &[&str] = &[
    "token",
    "password",
    "passphrase",
    "secret",
    "credential",
    "apikey",
    "privatekey",
    "authorization",
    "cookie",
    "utterance",
    "transcript",
];
/// So does a name that has a word of each of these lists, such as `user_text` or `sttResult`.
const SPEAKERS: &[&str] = &["user", "stt", "asr", "speech", "spoken", "voice", "recognized"];
const SPEECH: &[&str] = &["text", "input", "query", "sentence", "phrase", "result", "said"];
/// A plan's own field, and what a DeviceAgent may call its ids.
const PUBLIC: [&str; 3] = ["tokentext", "tasktoken", "requesttoken"];
const COMMANDS: [Shape; 4] = [Shape::Query, Shape::Plan, Shape::Control, Shape::Configure];
/// Python writes the last three, and a stop is still found in such a message.
const WORDS: [&str; 6] = ["true", "false", "null", "NaN", "Infinity", "-Infinity"];

/// What the bridge reads of a value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    /// A whole message: the fields of any command.
    Message,
    Fields(Shape),
    /// All but the fields whose names say that they are private.
    Anything,
    Nothing,
}

impl Reading {
    fn of_field(self, name: &str) -> Self {
        match self {
            Self::Message if ["body", "statusCode"].contains(&name) => Self::Message,
            Self::Message => Shape::reading_of(&COMMANDS, name).unwrap_or(Self::Nothing),
            Self::Fields(shape) => Shape::reading_of(&[shape], name).unwrap_or(Self::Nothing),
            Self::Anything if !is_private(name) => Self::Anything,
            Self::Anything | Self::Nothing => Self::Nothing,
        }
    }
}

fn is_private(name: &str) -> bool {
    let name = fold_name(name);
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    (has(PRIVATE) || (has(SPEAKERS) && has(SPEECH) && !name.ends_with("context")))
        && !name.ends_with("id")
        && !PUBLIC.contains(&name.as_str())
}

/// A cloud's message, with every text hidden that the bridge does not read.
pub fn mask_command(text: &str) -> String {
    mask(text, Reading::Message)
}

/// Any JSON, with the texts hidden whose fields are named like a token or an utterance.
pub fn mask_private_fields(json: &str) -> String {
    mask(json, Reading::Anything)
}

fn mask(text: &str, whole: Reading) -> String {
    let mut masked = String::with_capacity(text.len());
    // The objects and lists that are open, and how the next value is read.
    let (mut open, mut reading, mut is_at_name) = (Vec::new(), whole, false);
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '{' | '[' => open.push((first, reading)),
            '}' | ']' => _ = open.pop(),
            '"' => length = quoted_length(rest),
            ',' | ':' | ' ' | '\t' | '\r' | '\n' | '\u{feff}' => {}
            _ => match bare_value(rest) {
                Ok(value_length) => length = value_length,
                // Nothing is read from here on, and quotes no longer tell what is a name.
                Err(well_formed) => {
                    masked.push_str(&rest[..well_formed]);
                    masked.extend(rest[well_formed..].chars().map(filler));
                    break;
                }
            },
        }
        let (piece, after) = rest.split_at(length);
        rest = after;
        let (bracket, around) = open.last().copied().unwrap_or(('[', whole));
        match first {
            '{' | '[' | '}' | ']' | ',' => {
                is_at_name = bracket == '{' && matches!(first, '{' | ',');
                reading = if bracket == '[' { around } else { Reading::Nothing };
            }
            '"' if is_at_name => {
                let name: String = serde_json::from_str(piece).unwrap_or_default();
                (reading, is_at_name) = (around.of_field(&name), false);
            }
            '"' if reading != Reading::Anything => {
                masked.push_str(&mask_text(piece, reading == Reading::Message && open.len() == 1));
                continue;
            }
            '"' if let Some(inner) = json_inside(piece) => {
                masked.push_str(&Value::from(inner).to_string());
                continue;
            }
            _ => {}
        }
        masked.push_str(piece);
    }
    masked
}

/// An object that travels as a text, masked, if it has something to hide.
fn json_inside(quoted: &str) -> Option<String> {
    let inner: String = serde_json::from_str(quoted.starts_with("\"{").then_some(quoted)?).ok()?;
    let is_json = serde_json::from_str::<IgnoredAny>(&inner).is_ok();
    is_json.then(|| mask_private_fields(&inner)).filter(|masked| *masked != inner)
}

/// `may_be_body`: a Lambda response has its message as a text.
fn mask_text(quoted: &str, may_be_body: bool) -> String {
    if may_be_body && let Ok(body) = serde_json::from_str::<String>(quoted) {
        return Value::from(mask_command(&body)).to_string();
    }
    let mut masked = String::with_capacity(quoted.len());
    let mut rest = quoted;
    while let Some(first) = rest.chars().next() {
        let unit =
            rest.strip_prefix("\\u").and_then(|hex| u16::from_str_radix(hex.get(..4)?, 16).ok());
        let length = match (first, unit) {
            (_, Some(_)) => 6,
            ('\\', None) => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            _ => first.len_utf8(),
        };
        match (first, unit) {
            // Half of an emoji makes a message unreadable, so it has to stay one.
            (_, Some(0xd800..0xe000)) | ('\\' | '"' | '\0'..' ', None) => {
                masked.push_str(&rest[..length])
            }
            (_, Some(_)) => masked.push_str("\\u002a"),
            _ => masked.push(filler(first)),
        }
        rest = &rest[length..];
    }
    masked
}

/// With its quotes, or all that is left if it does not end.
fn quoted_length(text: &str) -> usize {
    let mut is_escaped = false;
    let is_end = |byte: u8| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        is_escaped = byte == b'\\' && !was_escaped;
        byte == b'"' && !was_escaped
    };
    text.bytes().skip(1).position(is_end).map_or(text.len(), |at| at + 2)
}

/// The length of a number or a word, or else how much of one there is before the mistake.
fn bare_value(text: &str) -> Result<usize, usize> {
    let shared = |word: &str| word.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
    if let Some(word) = WORDS.iter().find(|word| text.starts_with(**word)) {
        return Ok(word.len());
    }
    if text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return Ok(text.bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count());
    }
    Err(WORDS.into_iter().map(shared).max().unwrap_or(0))
}

fn filler(letter: char) -> char {
    match letter.len_utf8() {
        _ if letter.is_whitespace() => letter,
        1 => '*',
        2 => '·',
        3 => '•',
        _ => '🞄',
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode_noting;

    #[test]
    fn no_secret_is_left_and_each_message_is_read_as_before() {
        let step =
            r#"{"cloud_step_id": "s", "token_text": "<sk_100>(position=거실)", "note": "SECRET"}"#;
        let plan = format!(
            r#"{{"utterance": "SECRET 비밀 \ube44😀", "cloudWorkflowId": "w", "device_task_requests": [{step}]}}"#
        );
        let messages = [
            plan.clone(),
            serde_json::json!({"statusCode": 200, "headers": {"x": "SECRET"}, "body": plan})
                .to_string(),
            format!(r#"{{"statusCode": 200, "body": {plan}}}"#),
            format!(
                r#"{{"session_state": {{"history": [{{"purpose": "SECRET"}}], "last_speaker_id": "a"}}, "device_task_requests": [{step}]}}"#
            ),
            plan[..plan.len() - 9].to_owned(),
            plan[..20].to_owned(),
            r#"{"type": "rotate-token", "request_id": "r", "token": "SECRET", "token": "SECRET"}"#
                .to_owned(),
            r#"{"type": "rotate_token", "new_token": ["SECRET"], "x": NaN}"#.to_owned(),
            r#"{"type": "rotate_token, "token": "SECRET"}"#.to_owned(),
            r#"{"type": "rotate_token", "token": SECRET}"#.to_owned(),
            r#"{"type": "rotate_token", "token" "SECRET"}"#.to_owned(),
            "{'type': 'rotate_token',\n 'token': 'SECRET'}".to_owned(),
            r#"{"type": "ack", "event_fingerprints": ["a"], "x": "\ud83d SECRET \"\\"}"#.to_owned(),
            r#"{"type": "ack", "x": "\uSECRET"}"#.to_owned(),
            "not JSON: SECRET".to_owned(),
            "  ".to_owned(),
        ];
        let read = |text: &str| {
            let mut ignored = Vec::new();
            format!("{:?} {ignored:?}", decode_noting(text, &mut ignored))
        };
        for message in messages {
            let masked = mask_command(&message);
            assert!(!["SECRET", "비밀", "ube44"].iter().any(|it| masked.contains(it)), "{masked}");
            assert_eq!(read(&masked), read(&message), "{masked}");
        }
    }

    #[test]
    fn a_persons_words_are_known_under_their_usual_names() {
        for name in ["user_text", "userInput", "asrResult", "STT_TEXT", "voice_query", "cookie"] {
            assert!(is_private(name), "{name}");
        }
        for name in ["text", "result", "voice_volume", "user_message", "voice_context", "user_id"] {
            assert!(!is_private(name), "{name}");
        }
    }

    #[test]
    fn in_other_json_only_private_fields_are_hidden() {
        let json = r#"{"a": [{"userUtterance": {"text": "hi"}, "utteranceId": "7"}], "id_token": "k", "payload": "{\"wifi_password\": \"pw\"}", "code": "E-17"}"#;
        assert_eq!(
            mask_private_fields(json),
            json.replace("\"hi\"", "\"**\"").replace("\"k\"", "\"*\"").replace("pw", "**")
        );
    }
}
