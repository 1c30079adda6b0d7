//! Declares structs that read as Go's JSON decoder does: absent and `null` both give the zero value.

use serde::{Deserialize, Deserializer};

pub(crate) fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

macro_rules! fields {
    ($(
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize)]
        #[serde(default, rename_all = "camelCase", expecting = "a mapping")]
        pub struct $name {$(
            $(#[$field_attribute])*
            #[serde(
                deserialize_with = "crate::fields::null_as_default",
                skip_serializing_if = "crate::fields::is_default"
            )]
            pub $field: $type,
        )*}
    )*};
}
