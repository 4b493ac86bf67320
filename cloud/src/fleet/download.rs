//! Puts a recording together from the parts that a robot sends.

use std::fmt;

use a1_bridge::contract::{CloudMessage, RecordingPart, RecordingQuery};

/// No bridge writes a recording of this size.
const MOST_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub struct Download {
    /// Absent until the robot has named the one that it saves for this download.
    pub name: Option<String>,
    pub text: String,
    /// The names of all that the robot keeps, oldest first.
    pub saved: Vec<String>,
    next_offset: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub enum BrokenDownload {
    WrongPart,
    TooLarge,
}

impl fmt::Display for BrokenDownload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongPart => write!(formatter, "the robot sent another part than was asked for"),
            Self::TooLarge => write!(formatter, "the recording has over {MOST_BYTES} bytes"),
        }
    }
}

impl std::error::Error for BrokenDownload {}

impl Download {
    /// Without a `name`, the robot saves a new recording.
    pub fn new(name: Option<String>) -> Self {
        Self { name, text: String::new(), saved: Vec::new(), next_offset: Some(0) }
    }

    /// `None` once the recording is whole.
    pub fn question(&self, request_id: &str) -> Option<CloudMessage> {
        Some(CloudMessage::GetRecording(RecordingQuery {
            request_id: Some(request_id.to_owned()),
            name: self.name.clone(),
            offset: self.next_offset?,
        }))
    }

    pub fn add(&mut self, part: RecordingPart) -> Result<(), BrokenDownload> {
        let bytes = self.text.len() + part.text.len();
        let fits = self.next_offset == Some(part.offset)
            && self.name.as_ref().is_none_or(|name| *name == part.name)
            && part.next_offset.is_none_or(|next| next == bytes as u64 && next > part.offset);
        if !fits {
            return Err(BrokenDownload::WrongPart);
        }
        if bytes > MOST_BYTES {
            return Err(BrokenDownload::TooLarge);
        }
        self.text.push_str(&part.text);
        (self.name, self.saved, self.next_offset) = (Some(part.name), part.saved, part.next_offset);
        Ok(())
    }
}
