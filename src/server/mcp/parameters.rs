//! The parameters that several toolsets share. Their doc comments are shown to the client.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

/// An id, a name, or last.
#[derive(Deserialize, JsonSchema)]
pub struct WorkId(#[schemars(length(min = 1, max = 4096))] pub String);

/// The repository's path. Default: the server's folder.
#[derive(Deserialize, JsonSchema)]
pub struct Cwd(#[schemars(length(min = 1, max = 4096))] pub String);

/// Continues this conversation and its work, or begins it. Default: a fresh one.
#[derive(Deserialize, JsonSchema)]
pub struct SessionId(#[schemars(pattern("^[A-Za-z0-9._:-]{1,200}$"))] pub String);

/// How long the worker thinks. Use low for mechanical edits.
#[derive(Deserialize, JsonSchema)]
#[schemars(extend("enum" = ["xhigh", "medium", "low"]))]
pub struct Effort(pub String);

#[derive(Deserialize, JsonSchema)]
pub struct Page<const DEFAULT: usize, const MOST: usize> {
    /// The last reply's next_offset.
    #[schemars(range(max = u32::MAX))]
    offset: Option<usize>,
    /// The most to return.
    #[schemars(range(min = 1, max = MOST), extend("default" = DEFAULT))]
    limit: Option<usize>,
}

impl<const DEFAULT: usize, const MOST: usize> Page<DEFAULT, MOST> {
    pub fn range(&self) -> Range<usize> {
        let offset = self.offset.unwrap_or(0);
        offset..offset.saturating_add(self.limit.unwrap_or(DEFAULT))
    }
}
