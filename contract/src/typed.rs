//! From a JSON value to a type, for commands, settings and catalogs. A mistake is told with its
//! path, and a list is never taken for an object, as serde's own readers would take it.

use std::fmt;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, Expected, MapAccess, SeqAccess, Unexpected,
    Visitor,
};
use serde_json::Value;

/// Reads a value as a type.
pub fn typed<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Box<Mismatch>> {
    T::deserialize(Reader(value))
}

/// Where a value does not fit its type, and why.
#[derive(Debug)]
pub struct Mismatch {
    /// From the outside in. It is empty if the fault is in the value as a whole.
    pub path: Vec<Segment>,
    /// What is wrong.
    pub cause: String,
}

/// One step into a value.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Segment {
    Key(String),
    Index(usize),
}

impl Mismatch {
    /// Such as `steps[2].params`.
    pub fn field(&self) -> Option<String> {
        let parts = self.path.iter().enumerate().map(|(place, segment)| match segment {
            Segment::Key(key) if place == 0 => key.clone(),
            Segment::Key(key) => format!(".{key}"),
            Segment::Index(index) => format!("[{index}]"),
        });
        (!self.path.is_empty()).then(|| parts.collect())
    }

    fn inside(mut self: Box<Self>, segment: Segment) -> Box<Self> {
        self.path.insert(0, segment);
        self
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = self.field().map(|field| field + ": ").unwrap_or_default();
        write!(formatter, "{field}{}", self.cause)
    }
}

impl std::error::Error for Mismatch {}

type Fault = Box<Mismatch>;

impl de::Error for Fault {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Box::new(Mismatch { path: Vec::new(), cause: cause.to_string() })
    }
}

struct Reader<'a>(&'a Value);

impl Reader<'_> {
    fn is_no(&self, expected: &dyn Expected) -> Fault {
        let found = match self.0 {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "sequence",
            Value::Object(_) => "map",
        };
        de::Error::invalid_type(Unexpected::Other(found), expected)
    }
}

/// What has no parts, or may be anything, is read as `serde_json` reads it.
macro_rules! as_serde_json_does {
    ($($method:ident($($argument:ident: $kind:ty),*))*) => {$(
        fn $method<V: Visitor<'a>>(self, $($argument: $kind,)* visitor: V) -> Result<V::Value, Fault> {
            self.0.$method($($argument,)* visitor).map_err(de::Error::custom)
        }
    )*};
}

impl<'a> Deserializer<'a> for Reader<'a> {
    type Error = Fault;

    as_serde_json_does! {
        deserialize_any() deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_f32()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_f64()
        deserialize_bytes() deserialize_byte_buf() deserialize_unit() deserialize_identifier()
        deserialize_ignored_any() deserialize_tuple(length: usize)
        deserialize_unit_struct(name: &'static str) deserialize_newtype_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Array(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            _ => Err(self.is_no(&visitor)),
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Object(fields) => visitor.visit_map(Entries(fields.iter(), ("", &Value::Null))),
            _ => Err(self.is_no(&"a map")),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value>>);

impl<'a> SeqAccess<'a> for Items<'a> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Reader(item)).map(Some).map_err(|it| it.inside(Segment::Index(index)))
    }
}

/// Those to come, and the one whose key has been read.
struct Entries<'a>(serde_json::map::Iter<'a>, (&'a str, &'a Value));

impl Entries<'_> {
    fn locate(&self, fault: Fault) -> Fault {
        fault.inside(Segment::Key(self.1.0.to_owned()))
    }
}

impl<'a> MapAccess<'a> for Entries<'a> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        let Some((key, value)) = self.0.next() else { return Ok(None) };
        self.1 = (key, value);
        seed.deserialize(BorrowedStrDeserializer::new(key)).map(Some).map_err(|it| self.locate(it))
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(Reader(self.1.1)).map_err(|it| self.locate(it))
    }
}
