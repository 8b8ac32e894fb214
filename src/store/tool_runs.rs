//! The latest runs of declared tools.

use serde_json::{Value, json};

use super::journal::{Store, now_ms, parse};
use crate::model::Result;

const KEPT: u32 = 100;

impl Store {
    pub async fn record_tool_run(&self, tool: &str, envelope: Value) -> Result<()> {
        let body = json!({"tool": tool, "at_ms": now_ms(), "result": envelope}).to_string();
        self.with(move |connection| {
            connection.execute("INSERT INTO tool_runs (body) VALUES (?)", [body])?;
            connection.execute("DELETE FROM tool_runs WHERE seq <= last_insert_rowid() - ?", [KEPT]).map(drop)
        })
        .await
    }

    /// Newest first.
    pub async fn tool_runs(&self) -> Result<Vec<Value>> {
        let sql = "SELECT body FROM tool_runs ORDER BY seq DESC";
        self.with(move |connection| connection.prepare_cached(sql)?.query_map([], |row| parse(row, 0))?.collect()).await
    }
}
