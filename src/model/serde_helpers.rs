//! Helpers for deserializing what users write: values that may be text or a number, and flattened fields.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use utoipa::openapi::{ObjectBuilder, OneOfBuilder, RefOr, Schema, Type};

/// For `deserialize_with` on a `#[serde(flatten)]` field. Without it, an error inside the flattened part would not name
/// the invalid field.
pub fn flattened<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    serde_path_to_error::deserialize(deserializer).map_err(de::Error::custom)
}

/// Parses the text, or the digits of the number. `expected` describes the value in the error for any other type.
pub fn text_or_number<'de, D, T>(deserializer: D, expected: &'static str) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = String>,
{
    deserializer.deserialize_any(TextOrNumber { expected, parsed: PhantomData })
}

/// The OpenAPI schema of a value that [`text_or_number`] reads.
pub fn text_or_number_schema(description: &str) -> RefOr<Schema> {
    OneOfBuilder::new()
        .item(ObjectBuilder::new().schema_type(Type::Number))
        .item(ObjectBuilder::new().schema_type(Type::String))
        .description(Some(description))
        .into()
}

struct TextOrNumber<T> {
    expected: &'static str,
    parsed: PhantomData<T>,
}

impl<'de, T: FromStr<Err = String>> Visitor<'de> for TextOrNumber<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    /// serde_json passes a number with a fraction as a map, in order to keep its digits.
    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        let number = serde_json::Number::deserialize(de::value::MapAccessDeserializer::new(map));
        let number = number.map_err(|_| de::Error::invalid_type(de::Unexpected::Map, &self))?;
        self.visit_str(number.as_str())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_f64(number as f64)
    }
}
