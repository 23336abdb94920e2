//! The shapes that wire types take, so that tolerance is written once.

/// A value of a wire enum that this version does not know. Read it with the enum's `as_str()`.
///
/// It is opaque so that giving the value a variant of its own later breaks no `match`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UnknownValue(pub(crate) Box<str>);

/// Declares string enums that keep the values they do not know.
macro_rules! open_enums {
    ($(
        $(#[$meta:meta])*
        pub enum $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $wire:literal,)* }
    )*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $wire, "`.")] $(#[$variant_meta])* $variant,)*
            /// A value this version does not know; empty if the runtime sent none.
            Unknown($crate::UnknownValue),
        }

        impl $name {
            /// The value as it is spelt on the wire.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $wire,)*
                    Self::Unknown(value) => &value.0,
                }
            }

            /// Whether the value has a variant of its own.
            pub fn is_known(&self) -> bool {
                !matches!(self, Self::Unknown(_))
            }
        }

        impl From<&str> for $name {
            fn from(value: &str) -> Self {
                match value {
                    $($wire => Self::$variant,)*
                    other => Self::Unknown($crate::UnknownValue(other.into())),
                }
            }
        }

        /// The empty unknown value, which stands for a missing field.
        impl Default for $name {
            fn default() -> Self {
                Self::Unknown(Default::default())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        /// An unknown value is no error. `is_known` tells it.
        impl std::str::FromStr for $name {
            type Err = std::convert::Infallible;

            fn from_str(value: &str) -> Result<Self, Self::Err> {
                Ok(value.into())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from).map(|value| value.as_str().into())
            }
        }

        impl crate::lenient::Field for $name {}
    )*};
}

/// Has closed enums print and parse as serde spells them.
#[doc(hidden)]
#[macro_export]
macro_rules! spelt_by_serde {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(name: &str) -> std::result::Result<Self, Self::Err> {
                serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(name))
            }
        }
    )*};
}

/// Declares objects that the runtime sends. A missing or surprising field reads as its default.
macro_rules! records {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$field_meta:meta])* $vis:vis $field:ident: $type:ty,)* }
    )*) => {$(
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        #[non_exhaustive]
        $(#[$meta])*
        pub struct $name {
            $(
                $(#[$field_meta])*
                #[serde(deserialize_with = "crate::json::lenient")]
                $vis $field: $type,
            )*
        }

        impl crate::lenient::Field for $name {
            fn from_value(_: serde_json::Value) -> Option<Self> {
                None
            }

            fn from_object<'de, A: serde::de::MapAccess<'de>>(fields: A) -> Result<Option<Self>, A::Error> {
                let fields = serde::de::value::MapAccessDeserializer::new(fields);
                serde::Deserialize::deserialize(fields).map(Some)
            }
        }
    )*};
}

/// Declares event payloads: [`records!`] that may name their turn.
macro_rules! payloads {
    ($($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* })*) => {
        records! {$(
            $(#[$meta])*
            pub struct $name {
                $($fields)*
                /// The turn this belongs to, if the runtime names one.
                #[serde(skip_serializing_if = "Option::is_none")]
                pub turn_id: Option<String>,
            }
        )*}
    };
}
