//! From a recording's lines to its turns.

use std::ops::ControlFlow::{self, Break, Continue};

use a1_bridge::recording::{FORMAT, Header, Line, Read};
use a1_bridge::runner::{Input, Now};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Unplayable;

const CUT_SHORT: &str = "it is cut short; copy the file again";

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

pub struct Contents<'a> {
    pub header: Header,
    /// Up to any damage.
    pub parts: Vec<Part<'a>>,
    pub damage: Option<Unplayable>,
}

pub fn read(text: &str) -> Result<Contents<'_>, Unplayable> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let mut lines = lines.filter(|(_, json)| !json.trim().is_empty());
    let (mut last_line, first) = lines.next().unwrap_or((1, ""));
    let header = read_header(first).map_err(|cause| Unplayable { line: last_line, cause })?;
    let mut parts = Vec::new();
    let cause = loop {
        let Some((line, json)) = lines.next() else { break CUT_SHORT.to_owned() };
        last_line = line;
        match add(line, json, &mut parts) {
            Ok(Continue(())) => {}
            Ok(Break(())) => {
                let cause = "more follows its end; give one recording at a time".to_owned();
                let damage = lines.next().map(|(line, _)| Unplayable { line, cause });
                return Ok(Contents { header, parts, damage });
            }
            Err(cause) => break cause,
        }
    };
    // The last turn may lack some of its lines.
    parts.pop_if(|part| matches!(part, Part::Turn(_)));
    Ok(Contents { header, parts, damage: Some(Unplayable { line: last_line, cause }) })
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

fn add<'a>(
    line: usize,
    json: &'a str,
    parts: &mut Vec<Part<'a>>,
) -> Result<ControlFlow<()>, String> {
    let explain = |error: serde_json::Error| match error.is_eof() {
        true => CUT_SHORT.to_owned(),
        false => error.to_string().replace(" at line 1 column", " at column"),
    };
    match (serde_json::from_str(json).map_err(explain)?, parts.last_mut()) {
        (Line::Recording(_), _) => {
            return Err("another recording begins; give one at a time".into());
        }
        (Line::End {}, _) => return Ok(Break(())),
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
    Ok(Continue(()))
}
