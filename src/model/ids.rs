//! Names for work and for git objects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(String);

        /// It goes into paths and git's arguments, and may have come from another machine.
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let (text, is_valid): (_, fn(&str) -> bool) = (String::deserialize(deserializer)?, $is_valid);
                if is_valid(&text) { Ok(Self(text)) } else { Err(serde::de::Error::custom(concat!("not an ", stringify!($name)))) }
            }
        }

        impl $name {
            pub(crate) fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }

            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// Names a task (`t-…`) or a plan (`p-…`). It holds 74 random bits, so it can't be guessed.
    Id,
    |text| (1..=100).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

text_id! {
    /// The full hash of a git commit or tree.
    Oid,
    |text| matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Id {
    pub(crate) fn for_task() -> Self {
        Self(format!("t-{}", random_hex(20)))
    }

    pub(crate) fn is_plan(&self) -> bool {
        self.starts_with("p-")
    }

    pub(crate) fn for_plan() -> Self {
        Self(format!("p-{}", random_hex(20)))
    }
}

impl Oid {
    /// The first digits, for people.
    pub fn short(&self) -> &str {
        self.0.get(..10).unwrap_or(&self.0)
    }
}

/// Up to 32 hex digits of a random UUID.
pub fn random_hex(digits: usize) -> String {
    Uuid::new_v4().simple().to_string()[32 - digits..].to_owned()
}

/// A stable name for `bytes` that is safe in a path.
pub fn digest_of(bytes: &[u8]) -> String {
    sha1_smol::Sha1::from(bytes).digest().to_string()[..32].to_owned()
}
