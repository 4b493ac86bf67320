//! From a recording's lines to its turns.

use a1_bridge::recording::{FORMAT, Header, Line, Read};
use a1_bridge::runner::{Input, Now};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Unplayable;

pub enum Part<'a> {
    State { line: usize, json: &'a RawValue },
    Gap { line: usize, bytes: usize },
    Turn(RecordedTurn),
}

/// Inputs and outputs come with their lines.
pub struct RecordedTurn {
    pub now: Now,
    pub link_room: usize,
    pub inputs: Vec<(usize, Input)>,
    pub reads: Vec<Read>,
    pub outputs: Vec<(usize, Value)>,
    pub last_line: usize,
}

pub fn read(text: &str) -> Result<(Header, Vec<Part<'_>>), Unplayable> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let mut lines = lines.filter(|(_, json)| !json.trim().is_empty());
    let (line, first) = lines.next().unwrap_or((1, ""));
    let header = read_header(first).map_err(|cause| Unplayable { line, cause })?;
    let mut parts = Vec::new();
    for (line, json) in lines {
        add(line, json, &mut parts).map_err(|cause| Unplayable { line, cause })?;
    }
    Ok((header, parts))
}

fn read_header(json: &str) -> Result<Header, String> {
    let format = json.parse::<Value>().ok().and_then(|it| it["recording"]["format"].as_u64());
    match (format, serde_json::from_str(json)) {
        (Some(format), _) if format > FORMAT.into() => {
            Err(format!("a newer bridge wrote it (format {format}; this one reads {FORMAT})"))
        }
        (_, Ok(Line::Recording(header))) => Ok(header),
        _ => Err(r#"this is no recording, whose first line begins with {"recording":"#.to_owned()),
    }
}

fn add<'a>(line: usize, json: &'a str, parts: &mut Vec<Part<'a>>) -> Result<(), String> {
    let explain = |error: serde_json::Error| match error.is_eof() {
        true => "it is cut short; copy the file again".to_owned(),
        false => error.to_string().replace(" at line 1 column", " at column"),
    };
    match (serde_json::from_str(json).map_err(explain)?, parts.last_mut()) {
        (Line::Recording(_), _) => {
            return Err("another recording begins; give one at a time".into());
        }
        (Line::State(json), _) => parts.push(Part::State { line, json }),
        (Line::Gap { bytes }, _) => parts.push(Part::Gap { line, bytes }),
        (Line::Turn { now, link_room }, _) => {
            let (inputs, reads, outputs) = Default::default();
            parts.push(Part::Turn(RecordedTurn {
                now,
                link_room,
                inputs,
                reads,
                outputs,
                last_line: line,
            }));
        }
        (Line::Input(input), Some(Part::Turn(turn))) => {
            turn.inputs.push((line, input.into_owned()))
        }
        (Line::Read(read), Some(Part::Turn(turn))) => turn.reads.push(read),
        (Line::Output(json), Some(Part::Turn(turn))) => {
            turn.outputs.push((line, json.get().parse().map_err(explain)?));
        }
        _ => return Err("no turn has begun".to_owned()),
    }
    if let Some(Part::Turn(turn)) = parts.last_mut() {
        turn.last_line = line;
    }
    Ok(())
}
