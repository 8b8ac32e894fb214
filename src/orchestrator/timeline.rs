//! Where time and tokens went, from the journal alone.

use std::path::Path;

use futures_util::TryStreamExt;

use super::handle::Orchestrator;
use crate::model::{Event, Id, Result, Stats, Timeline, Work};
use crate::policy::timeline::{Drawing, Tally};
use crate::protocols::jaeger;
use crate::store::now_ms;

impl Orchestrator {
    /// The phases of a task or plan so far. It needs no collector, and the work may be running or killed.
    pub async fn timeline(&self, id: &str) -> Result<Timeline> {
        self.draw(&self.work(id).await?, |_, _| ()).await
    }

    /// A timeline as a file that Jaeger's UI opens. Like any trace, it has prompts and commands only on request.
    pub fn export(&self, timeline: &Timeline) -> serde_json::Value {
        jaeger::document(timeline, |detail| self.config().traced(|| detail.to_owned()))
    }

    /// What one task or plan has cost.
    pub async fn stats_of(&self, id: &str) -> Result<Stats> {
        self.tally(vec![self.resolve(id).await?]).await
    }

    /// What the work of the repository that holds `dir` has cost, or without one all work.
    pub async fn stats(&self, dir: Option<&Path>) -> Result<Stats> {
        self.tally(self.store().jobs(self.checkout(dir).await?).await?).await
    }

    async fn tally(&self, ids: Vec<Id>) -> Result<Stats> {
        let mut tally = Tally::default();
        for id in ids {
            let work = self.store().work(&id).await?;
            tally.add(&work, &self.draw(&work, |_, _| ()).await?);
        }
        Ok(tally.finish())
    }

    /// `watch` sees each event, with the place of the phase that it began or ended.
    pub(super) async fn draw(&self, work: &Work, mut watch: impl FnMut(Event, Option<usize>)) -> Result<Timeline> {
        let (store, id) = (self.store(), work.id());
        let records = if id.is_plan() { store.tasks_of(id).await? } else { vec![store.task(id).await?] };
        let tasks: Vec<_> = records.iter().map(|record| record.task().clone()).collect();
        let mut drawing = Drawing::new(work, &tasks, store.origin(id).await?.created_ms);
        let mut events = self.history(id).await?;
        while let Some(event) = events.try_next().await? {
            let phase = drawing.take(&event);
            watch(event, phase);
        }
        Ok(drawing.finish(now_ms() as u64))
    }
}
