//! Looks over many jobs at once.

use std::path::Path;

use super::Store;
use crate::model::{Id, Listing, Origin, Result, Usage, Work};

impl Store {
    /// The jobs of one repository, or of all, oldest first.
    pub async fn jobs(&self, repo: Option<&Path>) -> Result<Vec<Id>> {
        let repo = repo.map(|repo| repo.to_string_lossy().into_owned());
        self.ids("SELECT id FROM jobs WHERE ?1 IS NULL OR repo = ?1 ORDER BY rowid", [repo]).await
    }

    /// The jobs that are running, in any process.
    pub async fn live_jobs(&self) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM work WHERE id = job_id AND status IN ('queued', 'running') ORDER BY rowid";
        Ok(self.ids(sql, []).await?.into_iter().filter(|job| self.is_alive(job)).collect())
    }

    pub async fn list(&self, repo: Option<&Path>) -> Result<Listing> {
        let mut listing = Listing::default();
        for id in self.jobs(repo).await? {
            match self.work(&id).await? {
                Work::Task(task) => listing.tasks.push(*task),
                Work::Plan(plan) => {
                    listing.tasks.extend(plan.tasks.iter().cloned());
                    listing.plans.push(*plan);
                }
            }
        }
        Ok(listing)
    }

    pub async fn origin(&self, id: &Id) -> Result<Origin> {
        let (column, id) = (if id.is_plan() { "job_id" } else { "work_id" }, id.clone());
        let sql = format!(
            "SELECT repo, created_ms, coalesce((SELECT at_ms FROM events WHERE {column} = ?1 ORDER BY seq DESC LIMIT 1), created_ms) \
             FROM jobs JOIN work ON work.job_id = jobs.id WHERE work.id = ?1"
        );
        let read = |row: &rusqlite::Row<'_>| {
            let (repository, created_ms, updated_ms): (String, i64, i64) = row.try_into()?;
            Ok(Origin { repository: repository.into(), created_ms: created_ms as u64, updated_ms: updated_ms as u64 })
        };
        self.with(move |connection| connection.prepare_cached(&sql)?.query_row([id.as_str()], read)).await
    }

    /// How many tasks have each status, and what all of them cost.
    pub async fn totals(&self) -> Result<(Vec<(String, u32)>, Usage)> {
        self.with(|connection| {
            let sql = "SELECT status, count(*) FROM work WHERE task IS NOT NULL GROUP BY status";
            let statuses =
                connection.prepare_cached(sql)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
            let sum = |field: &str| {
                let sql = "SELECT total(outcome ->> ('$.usage.' || ?)) FROM work";
                connection.prepare_cached(sql)?.query_row([field], |row| row.get::<_, f64>(0)).map(|sum| sum as u64)
            };
            let usage = Usage {
                turns: sum("turns")? as u32,
                input_tokens: sum("input_tokens")?,
                cached_tokens: sum("cached_tokens")?,
                output_tokens: sum("output_tokens")?,
            };
            Ok((statuses, usage))
        })
        .await
    }
}
