//! Wire and file formats, and their parsers. Nothing here does I/O.

pub mod arguments;
pub mod attributes;
pub mod chat;
pub mod declared;
pub mod dialect;
pub mod figure;
pub mod headline;
pub mod jaeger;
pub mod lineage;
pub mod metrics;
pub mod models;
pub mod output;
pub mod patch;
pub mod plan_file;
mod plan_tables;
pub mod schema;
pub mod stream;
pub mod text;
pub mod text_calls;
pub mod toml_file;
pub mod windows_path;
