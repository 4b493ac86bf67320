//! Writes a list of expected lines in its author's layout, with every comment.

use std::{fmt, ops::Range};

use toml_writer::{ToTomlValue, TomlStringBuilder};

/// A new list that is longer takes one line for each entry.
const ONE_LINE_CHARS: usize = 90;
const INDENT: &str = "    ";

/// The numbers are positions in the old list.
pub(super) enum Entry {
    Kept(usize, String),
    Rewritten(usize, String),
    Dropped(usize),
    New(String),
}

impl Entry {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Kept(_, text) | Self::Rewritten(_, text) | Self::New(text) => Some(text),
            Self::Dropped(_) => None,
        }
    }
}

/// Shown, it begins a new line under the key.
#[derive(Clone, Copy)]
pub(super) struct Margin<'a> {
    pub line_end: &'a str,
    pub indent: &'a str,
}

impl fmt::Display for Margin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.line_end, self.indent)
    }
}

/// In the quotes of `model`, where they can hold it.
pub(super) fn quoted(text: &str, model: &str) -> String {
    let builder = TomlStringBuilder::new(text);
    let literal = builder.as_literal().filter(|_| model.starts_with('\''));
    literal.unwrap_or_else(|| builder.as_basic()).to_toml_value()
}

fn values(entries: &[Entry]) -> impl Iterator<Item = String> {
    entries.iter().filter_map(Entry::text).map(|text| quoted(text, ""))
}

pub(super) fn on_one_line(entries: &[Entry]) -> String {
    format!("[{}]", values(entries).collect::<Vec<_>>().join(", "))
}

pub(super) fn fresh(entries: &[Entry], margin: Margin) -> String {
    let line = on_one_line(entries);
    if line.chars().count() <= ONE_LINE_CHARS {
        return line;
    }
    let lines: String = values(entries).map(|value| format!("{margin}{INDENT}{value},")).collect();
    format!("[{lines}{margin}]")
}

/// An old entry, with the space and the comments that belong to it.
struct Row<'a> {
    above: String,
    source: &'a str,
    beside: String,
}

impl Row<'_> {
    fn begins_line(&self) -> bool {
        self.above.contains('\n')
    }
}

/// What stands between two values, or beside a bracket, without its comma.
struct Gap {
    rest_of_line: String,
    further: String,
    had_comma: bool,
}

impl Gap {
    fn new(source: &str) -> Self {
        let (mut text, mut had_comma) = (String::new(), false);
        for line in source.split_inclusive('\n') {
            let (code, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
            had_comma |= code.contains(',');
            text.extend([&code.replace(',', ""), comment]);
        }
        let further = text.split_off(text.find(['\r', '\n']).unwrap_or(0));
        Self { rest_of_line: text, further, had_comma }
    }
}

/// The new text of the array at `span`, whose old values are at `old`.
pub(super) fn revise(
    text: &str,
    span: Range<usize>,
    old: &[Range<usize>],
    entries: &[Entry],
    margin: Margin,
) -> String {
    let starts = [span.start + 1].into_iter().chain(old.iter().map(|it| it.end));
    let ends = old.iter().map(|it| it.start).chain([span.end - 1]);
    let gaps: Vec<_> = starts.zip(ends).map(|(start, end)| Gap::new(&text[start..end])).collect();
    let mut left = entries.iter().filter_map(Entry::text).count();
    let has_comments =
        gaps.iter().any(|it| it.rest_of_line.contains('#') || it.further.contains('#'));
    if !has_comments && (old.is_empty() || left == 0) {
        return fresh(entries, margin);
    }
    let rows = old.iter().zip(gaps.array_windows()).map(|(value, [before, after])| Row {
        above: before.further.clone(),
        source: &text[value.clone()],
        beside: after.rest_of_line.clone(),
    });
    let rows: Vec<_> = rows.collect();
    let closing = &gaps[old.len()];
    let ends_in_comma = closing.had_comma || rows.is_empty();
    let model = rows.first().map_or("", |row| row.source);

    let mut writer = Writer::new(&gaps[0].rest_of_line, &rows, margin);
    for entry in entries {
        let (row, value) = match entry {
            Entry::Dropped(at) => {
                writer.keep_comments(&rows[*at]);
                continue;
            }
            Entry::Kept(at, _) => (Some(&rows[*at]), rows[*at].source.to_owned()),
            Entry::Rewritten(at, new) => (Some(&rows[*at]), quoted(new, rows[*at].source)),
            Entry::New(new) => (None, quoted(new, model)),
        };
        left -= 1;
        writer.write(row, &value, if left > 0 || ends_in_comma { "," } else { "" });
    }
    writer.close(&closing.further, margin)
}

/// Where the next value may stand.
#[derive(Clone, Copy, PartialEq)]
enum Cursor {
    AfterBracket,
    AfterValue,
    /// A dropped value began this line, so the next one does.
    LineWanted,
    InComment,
}

struct Writer {
    text: String,
    cursor: Cursor,
    new_line: String,
    before_first: String,
    before_new: String,
}

impl Writer {
    fn new(beside_bracket: &str, rows: &[Row], margin: Margin) -> Self {
        let indent = rows.iter().find_map(|row| Some(row.above.rsplit_once('\n')?.1));
        let new_line = match indent {
            Some(indent) => Margin { indent, ..margin }.to_string(),
            None => format!("{margin}{INDENT}"),
        };
        let has_line_each = rows.iter().skip(usize::from(rows.len() > 1)).all(Row::begins_line);
        let inline_first = rows.first().filter(|row| !row.begins_line());
        Self {
            text: format!("[{beside_bracket}"),
            cursor: if beside_bracket.contains('#') {
                Cursor::InComment
            } else {
                Cursor::AfterBracket
            },
            before_first: inline_first.map_or(&new_line, |row| &row.above).clone(),
            before_new: if has_line_each { new_line.clone() } else { " ".to_owned() },
            new_line,
        }
    }

    fn write(&mut self, row: Option<&Row>, value: &str, comma: &str) {
        let space = match (row, self.cursor) {
            (Some(row), _) if row.begins_line() => &row.above,
            (_, Cursor::InComment | Cursor::LineWanted) => &self.new_line,
            (_, Cursor::AfterBracket) => &self.before_first,
            (Some(row), Cursor::AfterValue) if !row.above.is_empty() => &row.above,
            (_, Cursor::AfterValue) => &self.before_new,
        };
        let beside = row.map_or("", |row| &row.beside);
        self.text.extend([space, value, comma, beside]);
        self.cursor = if beside.contains('#') { Cursor::InComment } else { Cursor::AfterValue };
    }

    /// The reviewer decides whether the comments of a dropped line still mean something.
    fn keep_comments(&mut self, row: &Row) {
        if row.begins_line() && self.cursor != Cursor::InComment {
            self.cursor = Cursor::LineWanted;
        }
        if row.above.contains('#') {
            self.text += row.above.trim_end();
            self.cursor = Cursor::InComment;
        }
        if row.beside.contains('#') {
            self.text.extend([&self.new_line, row.beside.trim_start()]);
            self.cursor = Cursor::InComment;
        }
    }

    fn close(self, before_bracket: &str, margin: Margin) -> String {
        if self.cursor == Cursor::InComment && !before_bracket.contains('\n') {
            format!("{}{margin}]", self.text)
        } else {
            format!("{}{before_bracket}]", self.text)
        }
    }
}
