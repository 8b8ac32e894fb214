//! Has a read-only worker write a plan.

use futures_util::TryStreamExt;

use super::handle::{Options, Orchestrator};
use crate::model::{Code, EventKind, Failure, Plan, Result, Task, random_hex};
use crate::protocols::text::headline;

const PROMPT: &str = include_str!("../../config/prompts/draft.md");
const TRIES: usize = 3;

impl Orchestrator {
    /// Explores the repository, and returns the TOML of a valid plan for `goal`. Nothing is changed.
    pub async fn draft(&self, goal: &str, options: &Options) -> Result<String> {
        if goal.trim().is_empty() {
            return Err(Failure::new(Code::InvalidInput, "the goal is empty").hint("Say what the plan should achieve."));
        }
        let (session, mut prompt) = (format!("draft-{}", random_hex(12)), PROMPT.replace("{goal}", goal.trim()));
        let mut tries_left = TRIES;
        loop {
            let task = Task { read_only: true, session: Some(session.clone()), ..Task::prompt(prompt).named("draft") };
            let id = self.dispatch(task, options.clone()).await?;
            // The outcome's summary is bounded, and a plan can be longer.
            let last_words = async |last, event: crate::model::Event| {
                Ok(if let EventKind::Reply { text, .. } = event.kind { text } else { last })
            };
            let answer = self.events(&id).await?.try_fold(String::new(), last_words).await?;
            self.work(&id).await?.error().cloned().map_or(Ok(()), Err)?;
            let text = format!("{}\n", toml_block(&answer).trim());
            let checked = Box::pin(self.try_draft(&text, options));
            tries_left -= 1;
            match checked.await {
                Ok(()) => return Ok(text),
                Err(failure) if failure.code.is_bad_input() && tries_left > 0 => {
                    prompt = format!(
                        "That plan is not valid: {failure}. {}\nSend the whole corrected plan in one ```toml block.",
                        failure.hint
                    );
                }
                Err(failure) => {
                    return Err(Failure::new(Code::BadReplies, format!("the model wrote no valid plan: {failure}"))
                        .hint(format!("`brant logs {id}` has its last try.")));
                }
            }
        }
    }

    /// A goal that passes already, or that can't run, would prove nothing.
    async fn try_draft(&self, text: &str, options: &Options) -> Result<()> {
        let plan = Plan::from_toml("the plan", text.as_bytes())?;
        self.preview(&plan, options).await?;
        let Some(goal) = &plan.goal else { return Ok(()) };
        let run = self.run_with(options, goal, &Default::default()).await?;
        let (fault, fix) = match run.failure {
            // A compiler that drives a refactor passes until the first task breaks the build.
            None if plan.tasks.iter().any(|task| task.staged) => return Ok(()),
            None => {
                ("passes before any work".to_owned(), "Give a goal that fails now and passes when the work is done.")
            }
            Some(_) if run.output.contains("command not found") => {
                (format!("can't run: {}", headline(&run.output, 200)), "Use a program that is installed.")
            }
            Some(_) => return Ok(()),
        };
        Err(Failure::new(Code::InvalidPlan, format!("its goal `{goal}` {fault}")).hint(fix))
    }
}

/// From the last TOML fence to the last closing one, since a prompt inside may hold fences of its own.
fn toml_block(answer: &str) -> &str {
    let Some((_, rest)) = answer.rsplit_once("```toml").or_else(|| answer.split_once("```")) else { return answer };
    rest.rsplit_once("```").map_or(rest, |(block, _)| block)
}
