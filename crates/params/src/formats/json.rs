//! Reads JSON a member at a time. A tree of it would take tens of times the memory of its text.

use std::fmt;
use std::marker::PhantomData;

use halvik_base::{Result, error};
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::limits;

/// What is kept of an object.
pub(super) trait Members: Default {
    /// Reads the value of `key`, which is next in `map`. The inner error refuses the object.
    fn add<'de, A: MapAccess<'de>>(
        &mut self,
        key: String,
        map: &mut A,
    ) -> Result<Result<()>, A::Error>;
}

/// Reads `text`, which is one object.
pub(super) fn parse<M: Members>(text: &[u8], what: &str) -> Result<M> {
    serde_json::from_slice::<Object<M>>(text)
        .map_err(|cause| error!(InvalidArgument, "the {what} is not valid: {cause}"))?
        .0
}

/// An object, or why its first bad member was refused. Nothing after that one is kept.
pub(super) struct Object<M>(pub(super) Result<M>);

impl<'de, M: Members> Deserialize<'de> for Object<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ObjectVisitor(PhantomData))
    }
}

struct ObjectVisitor<M>(PhantomData<M>);

impl<'de, M: Members> Visitor<'de> for ObjectVisitor<M> {
    type Value = Object<M>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    // The usual error quotes the whole string.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<Object<M>, E> {
        Err(E::invalid_type(de::Unexpected::Other("string"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<M>, A::Error> {
        let mut members = M::default();
        while let Some(key) = map.next_key()? {
            if let Err(refusal) = members.add(key, &mut map)? {
                while map.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {}
                return Ok(Object(Err(refusal)));
            }
        }
        Ok(Object(Ok(members)))
    }
}

/// Any value, as far as a weight file has a use for it.
pub(super) enum Field {
    Text(String),
    Whole(u64),
    /// A list of whole numbers: its length, and no more of them than a shape may have.
    Wholes(u64, Vec<u64>),
    Other,
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FieldVisitor)
    }
}

struct FieldVisitor;

impl<'de> Visitor<'de> for FieldVisitor {
    type Value = Field;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_str<E>(self, text: &str) -> Result<Field, E> {
        Ok(Field::Text(text.to_owned()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Field, E> {
        Ok(Field::Whole(number))
    }

    fn visit_i64<E>(self, _: i64) -> Result<Field, E> {
        Ok(Field::Other)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Field, E> {
        Ok(Field::Other)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Field, E> {
        Ok(Field::Other)
    }

    fn visit_unit<E>(self) -> Result<Field, E> {
        Ok(Field::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Field, A::Error> {
        let (mut length, mut kept, mut all_whole) = (0, Vec::new(), true);
        while let Some(item) = items.next_element()? {
            length += 1;
            match item {
                Field::Whole(number) => kept.extend((length <= limits::RANK).then_some(number)),
                _ => all_whole = false,
            }
        }
        Ok(if all_whole { Field::Wholes(length, kept) } else { Field::Other })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Field, A::Error> {
        // Unlike `IgnoredAny`, these are held to the limit on nesting, and to valid UTF-8.
        while map.next_entry::<Field, Field>()?.is_some() {}
        Ok(Field::Other)
    }
}
