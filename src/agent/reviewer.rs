//! A second opinion on finished work, from a conversation that has seen nothing of the first and can only read.

use std::mem::replace;
use std::sync::Arc;

use super::asking::FULL_PERCENT;
use super::conversation::{Conversation, Next};
use super::dialogue::Agent;
use super::messages;
use super::review::Review;
use crate::model::{Code, EventKind, Failure, Result, random_hex};
use crate::protocols::text::{clip, head_and_tail, headline};

const MOST_TURNS: usize = 12;
const REASON_BYTES: usize = 4000;

impl Agent<'_> {
    pub async fn get_second_opinion(&mut self) -> Result<Review> {
        let (job, progress) = (self.worker.job().clone(), &self.worker.record.progress);
        let (Some(instructions), Some((base, commit))) = (self.worker.task().review.clone(), progress.change()) else {
            return Ok(Review::Accepted);
        };
        let tree = job.git.repo.tree_of(&commit).await?;
        if progress.approved.as_ref() == Some(&tree) {
            return Ok(Review::Accepted);
        }
        let diff = job.git.repo.diff(&base, &commit).await?;
        let diff = head_and_tail(&String::from_utf8_lossy(&diff), 2 * self.result_bytes()).into_owned();
        let prompt = messages::with_hints(self.prompt, &self.steering_read().await?);
        let answer = self.as_reviewer(messages::review_request(&prompt, &instructions, &diff)).await?;
        self.worker.executor.note(format!("the reviewer says: {}", headline(&answer, 200))).await?;
        let progress = &mut self.worker.record.progress;
        let reasons = clip(&answer, REASON_BYTES);
        let unclear =
            || Failure::new(Code::ReviewRefused, format!("the reviewer gave no verdict, and said: {reasons}"));
        if verdict(&answer).ok_or_else(unclear)? {
            progress.approved = Some(tree);
            return Ok(Review::Accepted);
        }
        if progress.reviews >= job.config().budget.returns {
            return Err(Failure::new(Code::ReviewRefused, format!("the reviewer did not approve the work: {reasons}")));
        }
        progress.reviews += 1;
        progress.had_changes = true;
        Ok(Review::Returned(messages::review_returned(&reasons)))
    }

    async fn as_reviewer(&mut self, request: String) -> Result<String> {
        let tools = Arc::new(self.tools.for_reading()?);
        let fresh =
            Conversation::read(self.worker.job().store(), random_hex(20), tools.definitions.get().len()).await?;
        let own = (
            replace(&mut self.conversation, fresh),
            replace(&mut self.tools, tools),
            std::mem::take(&mut self.history),
        );
        self.is_reviewing = true;
        let answer = self.deliberate(request).await;
        self.is_reviewing = false;
        (self.conversation, self.tools, self.history) = own;
        self.lease = None;
        self.seat.vacate();
        answer
    }

    async fn deliberate(&mut self, request: String) -> Result<String> {
        self.record(vec![
            EventKind::Instructions { text: messages::REVIEWER.to_owned() },
            EventKind::Prompt { text: request },
        ])
        .await?;
        let mut turns = 0;
        loop {
            let is_full = self.conversation.tokens() * 100 > self.model.context_tokens * FULL_PERCENT;
            match self.conversation.next() {
                Next::Run(call) => self.run(&call).await?,
                Next::Review(answer) if verdict(&answer).is_some() => return Ok(answer),
                Next::Ask if turns < MOST_TURNS && !is_full => {
                    turns += 1;
                    self.ask().await?;
                }
                Next::Ask => return Ok(self.ask_for_words(messages::VERDICT_NOW).await?.unwrap_or_default()),
                Next::Review(answer) => {
                    let last_word = self.ask_for_words(messages::VERDICT_NOW).await?.unwrap_or_default();
                    return Ok(format!("{answer}\n{last_word}").trim().to_owned());
                }
            }
        }
    }
}

/// Whether the answer approves, by the lines that start with a verdict. One that says both does not.
fn verdict(answer: &str) -> Option<bool> {
    let verdicts = answer.lines().filter_map(|line| {
        if line.contains("REJECT") {
            return Some(false);
        }
        let line = line.to_lowercase();
        let mut words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !["", "verdict"].contains(word));
        match words.next()? {
            "approve" | "approved" | "lgtm" => Some(true),
            "reject" | "rejected" => Some(false),
            _ => None,
        }
    });
    verdicts.reduce(|one, other| one && other)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_verdict_counts() {
        let answers = ["**Verdict: APPROVE**", "REJECT: a.py is wrong\nApprove of the rest.", "I can't approve this."];
        assert_eq!(answers.map(super::verdict), [Some(true), Some(false), None]);
    }
}
