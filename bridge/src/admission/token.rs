//! The planner's tokens: `<name>(key=value, …)<sk_end>`, or just `<name>`.

use serde_json::Value;

use crate::contract::{Fields, excerpt};

/// A token's name and arguments. A value is text, or a list of texts.
#[derive(Debug, PartialEq)]
#[allow(missing_docs)]
pub struct ParsedToken {
    pub name: String,
    pub arguments: Fields,
}

/// Parses one token, or says what is wrong with it.
pub fn parse_token(text: &str) -> Result<ParsedToken, String> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-.".contains(it))
    };
    let (name, rest) = (text.trim().strip_prefix('<'))
        .and_then(|rest| rest.split_once('>'))
        .filter(|(name, _)| is_name(name))
        .ok_or("expected <name>(key=value, …)<sk_end>")?;
    let mut scanner = Scanner(rest);
    let mut arguments = Fields::new();
    if scanner.take("(") {
        while !scanner.take(")") {
            let key = scanner.bare(&['=', ',', ')'])?;
            if !is_name(key) || !scanner.take("=") {
                return Err(format!(
                    "expected key=value at {:?}; quote a value that holds a comma",
                    excerpt(key, 40)
                ));
            }
            if arguments.insert(key.to_owned(), scanner.value()?).is_some() {
                return Err(format!("{:?} is given twice", excerpt(key, 40)));
            }
            scanner.separator(")")?;
        }
    }
    scanner.take("<sk_end>");
    match scanner.0.trim() {
        "" => Ok(ParsedToken { name: name.to_owned(), arguments }),
        extra => Err(format!(
            "unexpected {:?} after the token; a step holds one token",
            excerpt(extra, 40)
        )),
    }
}

struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn take(&mut self, expected: &str) -> bool {
        let rest = self.0.trim_start().strip_prefix(expected);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    fn separator(&mut self, closer: &str) -> Result<(), String> {
        match self.take(",") || self.0.trim_start().starts_with(closer) {
            true => Ok(()),
            false => Err(format!("expected ',' or '{closer}' at {:?}", excerpt(self.0, 40))),
        }
    }

    fn value(&mut self) -> Result<Value, String> {
        if !self.take("[") {
            return self.text(&[',', ')']).map(Value::String);
        }
        let mut items = Vec::new();
        while !self.take("]") {
            items.push(Value::String(self.text(&[',', ']'])?));
            self.separator("]")?;
        }
        Ok(Value::Array(items))
    }

    fn text(&mut self, ends: &[char]) -> Result<String, String> {
        let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.take(quote)) else {
            return self.bare(ends).map(str::to_owned);
        };
        let (mut text, mut chars) = (String::new(), self.0.chars());
        loop {
            match chars.next().ok_or("a quote is not closed")? {
                '\\' => text.extend(chars.next()),
                end if quote.starts_with(end) => break,
                other => text.push(other),
            }
        }
        self.0 = chars.as_str();
        Ok(text)
    }

    /// Up to one of `ends`; parentheses that pair up, as in `아이방(2층)`, belong to the text.
    fn bare(&mut self, ends: &[char]) -> Result<&'a str, String> {
        let mut depth = 0_usize;
        let end = self.0.find(|it| {
            let is_end = depth == 0 && ends.contains(&it);
            depth = (depth + usize::from(it == '(')).saturating_sub(usize::from(it == ')'));
            is_end
        });
        let (text, rest) = self.0.split_at(end.ok_or("a bracket is not closed")?);
        self.0 = rest;
        match text.contains("<sk_") {
            true => Err("a value holds another token".to_owned()),
            false => Ok(text.trim()),
        }
    }
}
