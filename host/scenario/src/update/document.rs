//! Finds a beat's keys in the file's text. Edits replace spans, so every other byte stays.

use std::ops::Range;

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::Value;
use toml_edit::{Document, Item, ser::ValueSerializer};

use super::list::{self, Entry, Margin, quoted};

const ODD_FORM: &str = "it is written in a form that cannot be updated";

pub(super) struct Edit {
    span: Range<usize>,
    text: String,
}

pub(super) fn apply<'a>(text: &str, edits: impl Iterator<Item = &'a Edit>) -> String {
    let mut edits: Vec<_> = edits.collect();
    edits.sort_by_key(|edit| edit.span.start);
    let (mut revised, mut copied) = (String::new(), 0);
    for edit in edits {
        revised.extend([&text[copied..edit.span.start], &edit.text]);
        copied = edit.span.end;
    }
    revised + &text[copied..]
}

/// Collects the edits of one scenario.
pub(super) struct Editor<'a> {
    text: &'a str,
    beats: Option<&'a Item>,
    edits: Vec<Edit>,
}

impl<'a> Editor<'a> {
    pub fn new(document: &'a Document<&str>, scenario: usize) -> Self {
        let beats = document.get("scenario").and_then(|all| all.get(scenario)?.get("then"));
        Self { text: document.raw(), beats, edits: Vec::new() }
    }

    pub fn into_edits(self) -> Vec<Edit> {
        self.edits
    }

    pub fn set_state(&mut self, beat: usize, path: &[String], found: &Value) -> anyhow::Result<()> {
        let name = path.join(".");
        ensure!(!found.is_null(), "the state has no {name} now; correct or remove it");
        let state = self.beat(beat)?.get("state");
        let item = path.iter().fold(state, |item, key| item?.get(key));
        let old = item.and_then(Item::as_value).context(ODD_FORM)?;
        let span = old.span().context(ODD_FORM)?;
        let source = &self.text[span.clone()];
        ensure!(old.is_str() || !source.contains('#'), "the comments inside {name} would be lost");
        let text = match found {
            Value::String(found) => quoted(found, source),
            _ => found
                .serialize(ValueSerializer::new())
                .ok()
                .with_context(|| format!("{name} holds a null, which TOML cannot say"))?
                .to_string(),
        };
        self.edits.push(Edit { span, text });
        Ok(())
    }

    /// `table` is the beat's inner table that holds the key, if any.
    pub fn set_list(
        &mut self,
        beat: usize,
        table: Option<&str>,
        key: &str,
        entries: &[Entry],
    ) -> anyhow::Result<()> {
        let beat = self.beat(beat)?;
        let holder = table.map_or(Some(beat), |table| beat.get(table));
        if let Some(item) = holder.and_then(|holder| holder.get(key)) {
            let (array, span) = item.as_array().zip(item.span()).context(ODD_FORM)?;
            let values: Option<Vec<_>> = array.iter().map(toml_edit::Value::span).collect();
            let margin = self.margin_at(span.start);
            let text =
                list::revise(self.text, span.clone(), &values.context(ODD_FORM)?, entries, margin);
            self.edits.push(Edit { span, text });
            return Ok(());
        }
        match holder.filter(|it| it.as_table_like().is_some_and(|table| !table.is_dotted())) {
            Some(holder) => self.add_list(holder, key, entries),
            None => self.add_list(beat, &format!("{}.{key}", table.context(ODD_FORM)?), entries),
        }
    }

    fn beat(&self, at: usize) -> anyhow::Result<&'a Item> {
        self.beats.and_then(|beats| beats.get(at)).context(ODD_FORM)
    }

    /// After the table's last key.
    fn add_list(&mut self, table: &Item, key: &str, entries: &[Entry]) -> anyhow::Result<()> {
        let span = table.span().context(ODD_FORM)?;
        let values = table.as_table_like().context(ODD_FORM)?.get_values();
        let last = values.iter().filter_map(|(_, value)| value.span()).max_by_key(|it| it.end);
        let (at, text) = if table.is_inline_table() {
            let at = last.as_ref().map_or(span.start + 1, |last| last.end);
            let is_first = last.is_none() && self.edits.last().is_none_or(|it| it.span.start != at);
            (
                at,
                format!(
                    "{}{key} = {}",
                    if is_first { "" } else { ", " },
                    list::on_one_line(entries)
                ),
            )
        } else {
            let last = last.unwrap_or(span.start..span.start);
            let margin = self.margin_at(last.start);
            let rest = self.text[last.end..].lines().next().unwrap_or_default();
            (last.end + rest.len(), format!("{margin}{key} = {}", list::fresh(entries, margin)))
        };
        self.edits.push(Edit { span: at..at, text });
        Ok(())
    }

    fn margin_at(&self, at: usize) -> Margin<'a> {
        let (above, line) =
            self.text.split_at(self.text[..at].rfind('\n').map_or(0, |end| end + 1));
        let sample = if above.is_empty() {
            line.split_inclusive('\n').next().unwrap_or_default()
        } else {
            above
        };
        Margin {
            line_end: if sample.ends_with("\r\n") { "\r\n" } else { "\n" },
            indent: &line[..line.len() - line.trim_start_matches([' ', '\t']).len()],
        }
    }
}
