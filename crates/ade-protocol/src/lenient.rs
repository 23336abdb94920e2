//! Reads a field of a surprising shape as its default.
//!
//! A failed read would leave the parser in the middle of a value, so a field is first read whole,
//! as a `Value`: serde's own buffering breaks under `arbitrary_precision`. Only a record, which
//! takes any object, is read in place.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeOwned, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::{Map, Value};

/// What `records!` names each of its structs.
const RECORD: &str = "record";

pub(crate) fn lenient<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default + 'static,
{
    from.deserialize_any(Lenient(PhantomData))
}

struct Lenient<T>(PhantomData<T>);

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<T, E> {
            Ok(T::deserialize(Value::from(value)).unwrap_or_default())
        }
    )*};
}

impl<'de, T: DeserializeOwned + Default + 'static> Visitor<'de> for Lenient<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    scalars!(visit_str: &str, visit_string: String);

    fn visit_u128<E>(self, value: u128) -> Result<T, E> {
        Ok(T::deserialize(Value::from(value as f64)).unwrap_or_default())
    }

    fn visit_i128<E>(self, value: i128) -> Result<T, E> {
        Ok(T::deserialize(Value::from(value as f64)).unwrap_or_default())
    }

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(T::deserialize(Value::Null).unwrap_or_default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        let items = Vec::deserialize(SeqAccessDeserializer::new(items))?;
        // serde would read a list as a record's fields in order. Only a record takes `{}` but not
        // `true`.
        let is_misread = !items.is_empty()
            && T::deserialize(Value::Object(Map::new())).is_ok()
            && T::deserialize(Value::Bool(true)).is_err();
        let list = (!is_misread).then(|| T::deserialize(Value::Array(items)).ok());
        Ok(list.flatten().unwrap_or_default())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
        let mut unread = Some(fields);
        let record = T::deserialize(OnlyRecord(&mut unread));
        let Some(fields) = unread else { return record };
        let mut object = Value::deserialize(MapAccessDeserializer::new(fields))?;
        // Reading a `Value` from a `Value` would build it a second time.
        if let Some(free_form) = (&mut object as &mut dyn Any).downcast_mut() {
            return Ok(std::mem::take(free_form));
        }
        Ok(T::deserialize(object).unwrap_or_default())
    }
}

/// Gives an object to a record, optional or not, and leaves it unread for anything else.
struct OnlyRecord<'a, A>(&'a mut Option<A>);

impl<'de, A: MapAccess<'de>> Deserializer<'de> for OnlyRecord<'_, A> {
    type Error = A::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, A::Error> {
        Err(Error::custom("not a record"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_some(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        match self.0.take_if(|_| name == RECORD) {
            Some(fields) => visitor.visit_map(fields),
            None => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
