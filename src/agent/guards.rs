//! Holds finished work to its judge: it must not pass by weakening the check.

use std::collections::HashMap;

use super::worker::Worker;
use crate::model::{Build, CheckResult, Code, Failure, Guards, Notice, NoticeCode, Oid, Result};
use crate::policy::guards::Work;

impl Worker {
    /// How the work weakens its check. `passed` is its own check, if that has run.
    pub(super) async fn weakenings(&self, commit: &Oid, passed: Option<&CheckResult>) -> Result<Vec<Notice>> {
        let (task, job, base) = (self.task(), self.job(), self.base());
        if task.allow_weakening || base == *commit {
            return Ok(Vec::new());
        }
        let diff = job.git.repo.diff(&base, commit).await?;
        let diff = String::from_utf8_lossy(&diff);
        let work = Work::from_diff(&diff);
        let mut lines_left = HashMap::new();
        for path in work.shrunken() {
            let text = job.git.repo.read_file(commit, path).await?;
            let lines =
                |text: Vec<u8>| text.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).count();
            lines_left.extend(text.map(|text| (path, lines(text))));
        }
        let source = task.item().and_then(|item| item.source.command());
        let judges = [&task.check, &job.request.check, &job.request.goal].into_iter().flatten().map(String::as_str);
        let mut found = work.weakenings(&judges.chain(source).collect::<Vec<_>>(), &lines_left);

        if let Some(item) = task.item().filter(|item| item.was_failure && task.needs_model()) {
            let users = job.git.repo.uncommitted_in(&job.request.base).await?;
            found.extend(work.evasions(&item.findings, &Work::from_diff(&users)));
        }
        // It costs a run of the check on the base, so only where nothing else has shown a loss and there could be one.
        if let Some(after) = passed.filter(|_| found.is_empty() && work.may_hide_tests())
            && let Ok(proof) = self.executor.prove(&base, &[&after.command], Build::Warm).await?
        {
            found.extend(
                proof.result_of(Some(&after.command)).and_then(|before| crate::job::fewer_tests(before, after)),
            );
        }
        Ok(found)
    }

    /// The failure of work that does these things, unless the user lets it land with warnings.
    pub(super) fn refusal(&self, weakenings: &[Notice]) -> Option<Failure> {
        let silences = |notice: &Notice| {
            matches!(notice.code, NoticeCode::SuppressionAdded | NoticeCode::CheckChanged | NoticeCode::ChangeReverted)
        };
        let is_refused = match self.job().request.guards {
            Some(guards) => guards == Guards::Refuse && !weakenings.is_empty(),
            // A silenced finding is not a mended one.
            None => self.task().item().is_some() && self.task().needs_model() && weakenings.iter().any(silences),
        };
        is_refused.then(|| Failure::new(Code::GuardRefused, Notice::messages(weakenings).join(", and ")))
    }
}
