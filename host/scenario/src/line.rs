//! What was seen, as short lines, and the patterns that a scenario expects of them.

use std::{collections::BTreeSet, fmt};

use serde::Deserialize;
use serde_json::Value;

/// The keys by which a path may pick an element of a list.
const NAMING_KEYS: [&str; 3] = ["name", "cloud_step_id", "cloud_workflow_id"];

/// Such as `step_2 BLOCKED PATH_BLOCKED`, with the whole message as its fields.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub words: Vec<String>,
    pub fields: Value,
}

/// The first words of a line, then checks of its fields.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    text: String,
    words: Vec<String>,
    checks: Vec<Check>,
}

#[derive(Clone, Debug)]
struct Check {
    path: String,
    rule: Rule,
}

#[derive(Clone, Debug)]
enum Rule {
    Equals(String),
    EqualsIfThere(String),
    Contains(String),
    Absent,
}

impl Check {
    /// `None` for a plain word. The first operator counts, so a value may hold another.
    fn parse(word: &str) -> Option<Self> {
        if let Some(path) = word.strip_prefix('!') {
            return Some(Self { path: path.to_owned(), rule: Rule::Absent });
        }
        let at = word.find(['=', '~'])?;
        let (path, value) = (&word[..at], word[at + 1..].to_owned());
        let (path, rule) = match path.strip_suffix('?') {
            _ if word[at..].starts_with('~') => (path, Rule::Contains(value)),
            Some(path) => (path, Rule::EqualsIfThere(value)),
            None => (path, Rule::Equals(value)),
        };
        Some(Self { path: path.to_owned(), rule })
    }

    fn found_in(&self, line: &Line) -> Option<String> {
        field(&line.fields, &self.path).map(plain)
    }

    fn holds(&self, line: &Line) -> bool {
        let found = self.found_in(line);
        match &self.rule {
            Rule::Equals(value) => found.as_ref() == Some(value),
            Rule::EqualsIfThere(value) => found.is_none_or(|found| found == *value),
            Rule::Contains(part) => found.is_some_and(|text| text.contains(part)),
            Rule::Absent => found.is_none(),
        }
    }

    /// Checks of the same field that hold for this line.
    fn fitted_to(&self, line: &Line) -> Vec<Self> {
        let rules = match self.found_in(line) {
            _ if self.holds(line) => vec![self.rule.clone()],
            None => vec![Rule::Absent],
            // A check ends at a space, so a sentence is checked word by word.
            Some(text) if text.contains(char::is_whitespace) => {
                text.split_whitespace().map(|word| Rule::Contains(word.to_owned())).collect()
            }
            Some(text) if matches!(self.rule, Rule::EqualsIfThere(_)) => {
                vec![Rule::EqualsIfThere(text)]
            }
            Some(text) => vec![Rule::Equals(text)],
        };
        rules.into_iter().map(|rule| Self { path: self.path.clone(), rule }).collect()
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.rule {
            Rule::Equals(value) => write!(f, "{path}={value}"),
            Rule::EqualsIfThere(value) => write!(f, "{path}?={value}"),
            Rule::Contains(part) => write!(f, "{path}~{part}"),
            Rule::Absent => write!(f, "!{path}"),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (mut words, mut checks) = (Vec::new(), Vec::new());
        for word in text.split_whitespace() {
            match Check::parse(word) {
                Some(check) => checks.push(check),
                None => words.push(word.to_owned()),
            }
        }
        if words.is_empty() {
            return Err("an expected line begins with a word, such as a step's id or a method");
        }
        Ok(Self { text, words, checks })
    }
}

impl Pattern {
    /// The line's words. `None` if one of them would be read as a check.
    pub fn of(line: &Line) -> Option<Self> {
        Self::written(&line.words, [], line)
    }

    /// This pattern, changed as little as it takes to match the line.
    pub fn fitted_to(&self, line: &Line) -> Option<Self> {
        if !self.names(line) {
            // The author did not choose the fields of this other line.
            let holding = self.checks.iter().filter(|check| check.holds(line)).cloned();
            return Self::written(&line.words, holding, line);
        }
        let fitted: Vec<_> = self.checks.iter().map(|check| check.fitted_to(line)).collect();
        let keeps_every_field = fitted.iter().all(|checks| !checks.is_empty());
        Self::written(&self.words, fitted.concat(), line).filter(|_| keeps_every_field)
    }

    fn written(
        words: &[String],
        checks: impl IntoIterator<Item = Check>,
        line: &Line,
    ) -> Option<Self> {
        let mut unique = BTreeSet::new();
        let checks =
            checks.into_iter().map(|it| it.to_string()).filter(|it| unique.insert(it.clone()));
        let text = words.iter().cloned().chain(checks).collect::<Vec<_>>().join(" ");
        Self::try_from(text).ok().filter(|pattern| pattern.words == words && pattern.matches(line))
    }

    pub fn words(&self) -> &[String] {
        &self.words
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|it| it == word)
    }

    /// Whether the words fit, whatever the fields are.
    pub fn names(&self, line: &Line) -> bool {
        line.words.starts_with(&self.words)
    }

    pub fn matches(&self, line: &Line) -> bool {
        self.names(line) && self.checks.iter().all(|check| check.holds(line))
    }

    /// Every way in which a line that does not match falls short.
    pub fn objection(&self, line: &Line) -> String {
        if !self.names(line) {
            return format!("found `{line}`");
        }
        let broken = self.checks.iter().filter(|check| !check.holds(line));
        let mut found: Vec<_> = broken
            .map(|it| {
                format!("{} is {}", it.path, it.found_in(line).as_deref().unwrap_or("absent"))
            })
            .collect();
        found.dedup();
        format!("{} in {}", found.join(" and "), line.fields)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words.join(" "))
    }
}

/// Text without its quotes, and anything else as JSON.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Follows a dotted path. `null` counts as absent.
pub(crate) fn field<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    let found = path.split('.').try_fold(root, |value, key| match (value, key.parse::<usize>()) {
        (Value::Array(items), Ok(index)) => items.get(index),
        (Value::Array(items), Err(_)) => {
            items.iter().find(|item| NAMING_KEYS.iter().any(|naming| item[naming] == key))
        }
        _ => value.get(key),
    });
    found.filter(|value| !value.is_null())
}
