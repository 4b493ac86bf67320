//! Gives the runner its recorded turns, and compares what it does.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use a1_bridge::Catalog;
use a1_bridge::contract::mask_private_fields;
use a1_bridge::recording::write_outputs;
use a1_bridge::runner::{CloudIntentWorkflowRunner, Output, Turn};
use a1_bridge::store::MemoryStorage;
use serde_json::Value;

use crate::file::{Contents, Part, RecordedTurn};
use crate::storage::RecordedStorage;
use crate::timeline::Timeline;
use crate::{Difference, Replay, Unplayable};

const WAKE_AT: &str = "wake_at";

struct Player {
    runner: CloudIntentWorkflowRunner,
    written: MemoryStorage,
    /// The deadline that the recording has given last.
    wake_at: Option<Value>,
    drops_seen: u64,
    events_seen: u64,
}

pub fn play(contents: Contents<'_>, catalog: &Arc<Catalog>) -> Result<Replay, Unplayable> {
    let Contents { header, parts, damage } = contents;
    let (mut timeline, mut player) = (Timeline::default(), None);
    let (mut same_outputs, mut played_turns, mut unplayed_turns, mut difference) = (0, 0, 0, None);
    for part in parts {
        match part {
            Part::State { line, json } => {
                let started =
                    Player::new(json.get(), catalog).map_err(|cause| Unplayable { line, cause })?;
                timeline.state(line, &started.runner.overview());
                player = Some(started);
            }
            Part::Gap { line, bytes } => {
                timeline.gap(line, bytes);
                player = None;
            }
            Part::Turn(mut turn) => {
                timeline.inputs(&turn);
                match &mut player {
                    Some(player) => {
                        played_turns += 1;
                        difference = player.turn(&mut turn, &mut timeline)?;
                        same_outputs += turn.outputs.len();
                    }
                    None => unplayed_turns += 1,
                }
                timeline.outputs(&turn.outputs);
            }
        }
        if difference.is_some() {
            break;
        }
    }
    Ok(Replay {
        header,
        timeline: timeline.moments,
        same_outputs,
        played_turns,
        unplayed_turns,
        difference,
        damage,
    })
}

impl Player {
    fn new(state: &str, catalog: &Arc<Catalog>) -> Result<Self, String> {
        let runner = CloudIntentWorkflowRunner::from_state(state, Arc::clone(catalog))?;
        Ok(Self {
            runner,
            written: MemoryStorage::default(),
            wake_at: None,
            drops_seen: 0,
            events_seen: 0,
        })
    }

    /// Leaves in `turn` the outputs that were as recorded.
    fn turn(
        &mut self,
        turn: &mut RecordedTurn,
        timeline: &mut Timeline,
    ) -> Result<Option<Difference>, Unplayable> {
        let replayed = self.outputs(turn)?;
        let overview = self.runner.overview();
        let drops_seen = mem::replace(
            &mut self.drops_seen,
            overview.recent_drops.last().map_or(0, |it| it.number),
        );
        let events_seen = mem::replace(
            &mut self.events_seen,
            overview.recent_events.last().map_or(0, |it| it.number),
        );
        for dropped in overview.recent_drops.iter().filter(|it| it.number > drops_seen) {
            timeline.dropped(dropped);
        }

        // A recording gives the deadline only when it changes, and today's is always compared.
        let mut recorded: Vec<_> =
            turn.outputs.iter().map(|(line, output)| (*line, output)).collect();
        match recorded.last().filter(|(_, output)| output.get(WAKE_AT).is_some()) {
            Some((_, wake_at)) => self.wake_at = Some((*wake_at).clone()),
            None => recorded.extend(self.wake_at.as_ref().map(|wake_at| (turn.last_line, wake_at))),
        }
        let is_same = |place: &usize| {
            recorded.get(*place).map(|(_, output)| comparable(output))
                == replayed.get(*place).map(comparable)
        };
        let Some(place) = (0..recorded.len().max(replayed.len())).find(|place| !is_same(place))
        else {
            return Ok(None);
        };
        let (was, is) = (recorded.get(place), replayed.get(place));
        let mut fields = Vec::new();
        if let (Some((_, was)), Some(is)) = (was, is)
            && names(was) == names(is)
        {
            differing_fields(&comparable(was), &comparable(is), "", &mut fields);
        }
        let difference = Difference {
            line: was.map_or(turn.last_line, |(line, _)| *line),
            recorded: was.map(|(_, output)| output.to_string()),
            replayed: is.map(Value::to_string),
            fields,
        };
        // An event goes out only after its commit, but it may be what explains the difference.
        for event in overview.recent_events.iter().filter(|it| it.number > events_seen) {
            timeline.decided(event);
        }
        turn.outputs.truncate(place);
        Ok(Some(difference))
    }

    /// Today's outputs, as a recording would have them.
    fn outputs(&mut self, turn: &mut RecordedTurn) -> Result<Vec<Value>, Unplayable> {
        let storage = RecordedStorage {
            reads: RefCell::new(mem::take(&mut turn.reads)),
            written: &self.written,
        };
        let inputs = mem::take(&mut turn.inputs).into_iter().map(|(_, input)| input).collect();
        let next = Turn { now: turn.now, inputs, link_room: turn.link_room };
        // A state that someone has edited may break what the runner relies on.
        let outputs = catch_unwind(AssertUnwindSafe(|| self.runner.turn(next, &storage)));
        let outputs = outputs.map_err(|_| Unplayable {
            line: turn.last_line,
            cause: "the runner panicked in this turn".into(),
        })?;
        let mut lines = Vec::new();
        write_outputs(&outputs, Some(self.runner.deadline()), &mut lines);
        for output in outputs {
            if let Output::Commit(batch) = output {
                self.written.apply(&batch);
            }
        }
        let masked = mask_private_fields(&String::from_utf8_lossy(&lines));
        let read =
            |line: &str| line.parse::<Value>().map_or(line.into(), |mut it| it["output"].take());
        Ok(masked.lines().map(read).collect())
    }
}

/// Without what names the release, or the catalog, that a replay is there to change.
fn comparable(output: &Value) -> Value {
    let mut output = output.clone();
    if let Some(Value::Object(message)) = output.get_mut("send")
        && message.get("type").is_some_and(|kind| kind == "hello")
    {
        message.retain(|name, _| !["bridge_version", "catalog_hash"].contains(&name.as_str()));
    }
    output
}

fn names(object: &Value) -> BTreeSet<&String> {
    object.as_object().into_iter().flat_map(|fields| fields.keys()).collect()
}

fn differing_fields(was: &Value, is: &Value, path: &str, fields: &mut Vec<String>) {
    if was.is_object() && is.is_object() {
        for name in &names(was) | &names(is) {
            differing_fields(&was[name], &is[name], &format!("{path}.{name}"), fields);
        }
    } else if was != is {
        fields.push(path.trim_start_matches('.').to_owned());
    }
}
