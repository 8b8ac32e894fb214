//! Where checkouts are. Jobs and sessions name theirs by a key, which outlasts a move.

use super::journal::{Store, json};
use crate::model::Result;

pub struct Checkout {
    pub key: String,
    pub path: String,
    /// Absent for one that was recorded in format 1.
    pub identity: Option<String>,
}

impl Store {
    pub async fn checkouts(&self) -> Result<Vec<Checkout>> {
        let read =
            |row: &rusqlite::Row<'_>| Ok(Checkout { key: row.get(0)?, path: row.get(1)?, identity: row.get(2)? });
        let sql = "SELECT key, path, identity FROM checkouts";
        self.with(move |connection| connection.prepare_cached(sql)?.query_map([], read)?.collect()).await
    }

    /// The keys of the checkouts in which these tasks and plans ran.
    pub async fn checkouts_of(&self, ids: &[&str]) -> Result<Vec<String>> {
        let ids = json(&ids);
        let sql = "SELECT DISTINCT repo FROM json_each(?) JOIN work ON work.id = value JOIN jobs ON jobs.id = job_id";
        self.with(move |connection| connection.prepare_cached(sql)?.query_map([ids], |row| row.get(0))?.collect()).await
    }

    pub async fn save_checkout(&self, Checkout { key, path, identity }: Checkout) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO checkouts VALUES (?, ?, ?)";
        self.with(move |connection| connection.execute(sql, (key, path, identity)).map(drop)).await
    }
}
