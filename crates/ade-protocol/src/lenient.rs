//! Reads a field of a surprising shape as its default.
//!
//! A failed read would leave the parser in the middle of a value, so a field is first read whole,
//! as a `Value`: serde's own buffering breaks under `arbitrary_precision`. Only records, which take
//! any object, and lists are read in place.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub(crate) fn lenient<'de, D: Deserializer<'de>, T: Field + Default>(
    from: D,
) -> Result<T, D::Error> {
    Lenient(PhantomData).deserialize(from).map(Option::unwrap_or_default)
}

/// The type of a field. Each function reads all of its input, and gives `None` for a wrong shape.
pub(crate) trait Field: DeserializeOwned {
    fn from_value(value: Value) -> Option<Self> {
        Self::deserialize(value).ok()
    }

    fn from_object<'de, A: MapAccess<'de>>(fields: A) -> Result<Option<Self>, A::Error> {
        Value::deserialize(MapAccessDeserializer::new(fields)).map(Self::from_value)
    }

    fn from_list<'de, A: SeqAccess<'de>>(items: A) -> Result<Option<Self>, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| None)
    }
}

impl Field for bool {}
impl Field for i64 {}
impl Field for u16 {}
impl Field for u32 {}
impl Field for u64 {}
impl Field for usize {}
impl Field for f64 {}
impl Field for String {}
impl Field for PathBuf {}
impl<T: DeserializeOwned> Field for BTreeMap<String, T> {}

impl Field for Value {
    fn from_value(value: Value) -> Option<Self> {
        Some(value)
    }

    fn from_list<'de, A: SeqAccess<'de>>(items: A) -> Result<Option<Self>, A::Error> {
        Self::deserialize(SeqAccessDeserializer::new(items)).map(Some)
    }
}

impl<T: Field> Field for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }

    fn from_object<'de, A: MapAccess<'de>>(fields: A) -> Result<Option<Self>, A::Error> {
        Ok(T::from_object(fields)?.map(Some))
    }

    fn from_list<'de, A: SeqAccess<'de>>(items: A) -> Result<Option<Self>, A::Error> {
        Ok(T::from_list(items)?.map(Some))
    }
}

impl<T: Field> Field for Vec<T> {
    fn from_value(_: Value) -> Option<Self> {
        None
    }

    fn from_list<'de, A: SeqAccess<'de>>(mut items: A) -> Result<Option<Self>, A::Error> {
        let (mut list, mut is_whole) = (Vec::new(), true);
        while let Some(item) = items.next_element_seed(Lenient(PhantomData))? {
            is_whole &= item.is_some();
            list.extend(item);
        }
        Ok(is_whole.then_some(list))
    }
}

struct Lenient<T>(PhantomData<T>);

impl<'de, T: Field> DeserializeSeed<'de> for Lenient<T> {
    type Value = Option<T>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Option<T>, D::Error> {
        from.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty $(as $cast:ty)?),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Option<T>, E> {
            Ok(T::from_value(Value::from(value $(as $cast)?)))
        }
    )*};
}

impl<'de, T: Field> Visitor<'de> for Lenient<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    scalars!(visit_i128: i128 as f64, visit_u128: u128 as f64);
    scalars!(visit_str: &str, visit_string: String);

    fn visit_unit<E>(self) -> Result<Option<T>, E> {
        Ok(T::from_value(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Option<T>, A::Error> {
        T::from_list(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Option<T>, A::Error> {
        T::from_object(fields)
    }
}
