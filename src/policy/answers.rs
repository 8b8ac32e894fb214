//! Tells from its words whether a reply without a call is the answer that it would be taken for.

use std::sync::LazyLock;

use regex::Regex;

/// A sentence in which the model says what it is about to do.
static INTENTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) (^|[,;:—]\s*) ((now|next|then|first|so|ok|okay|finally|and) ,?\s+)*
          (let\s(me|us) | let's | i(\swill|'ll|\sam\sgoing\sto|'m\sgoing\sto)
            | i\s(still\s|also\s|now\s)?(need\sto|have\sto|should|must)) \b
        | ^(moving\son|(now\s|it's\s)?time\sto|on\sto) \b
        | ^(now|next),?\s (\w+ing\b | (for\s)?the\s\S+$)
        | ^(现在|接下来|下面|然后)?，?(让我|我来|我将|我需要)",
    )
});

/// It looks like one, and is an offer, a remark on what was not done, or the start of the answer itself.
static NO_STEP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) \blet\s(me|us)\sknow\b | \bif\syou\b | \?$
        | (will|'ll|let\sme|let's|\sto|should|must) (\salso)? \s (not|leave|keep|stop|note|mention|assume|summari[sz]e|explain|be|point) \b",
    )
});

static CLAIM: LazyLock<Regex> = LazyLock::new(|| {
    let done = "added|changed|created|deleted|edited|fixed|implemented|modified|moved|refactored|removed|renamed|\
                replaced|rewrote|updated";
    let subject = "add|change|create|delete|fix|implement|move|refactor|remove|rename|replace|update";
    pattern(&format!(
        r"(?ix) (\bi(\shave|'ve)?\s | \bha(s|ve)\sbeen\s) (\w+ly\s|now\s|also\s)? ({done}) \b
        | \A\W* ({done}) \s
        | \A\W* ({subject}) \s [^\n]{{1,70}} [^.:?\n] (\n\n|\z)"
    ))
});

static DENIAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\bno (files?|changes?)\b|\bchanged nothing\b|\bnothing (\w+ )?(\w+ )?chang"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// Whether the reply ends by announcing a next step, such as "Now let me update b.py:".
pub fn announces_a_step(reply: &str) -> bool {
    let reply = reply.replace('’', "'");
    let reply = reply.trim_end_matches(|c: char| c.is_whitespace() || c == '*');
    // The step may follow as a block of code, which nothing runs.
    let before_code = reply.strip_suffix("```").and_then(|rest| rest.rsplit_once("```")).map(|(prose, _)| prose);
    // Or as a list.
    let is_item = |line: &&str| line.trim_start().trim_start_matches(char::is_numeric).starts_with(['.', '-', '*']);
    let prose = before_code.unwrap_or(reply).trim_end();
    let line = prose.lines().rev().find(|line| !line.trim().is_empty() && !is_item(line)).unwrap_or_default();
    let sentences = line.split(". ").flat_map(|part| part.split("! ")).flat_map(|part| part.split('。'));
    let sentences: Vec<_> = sentences.map(str::trim).filter(|sentence| !sentence.is_empty()).collect();
    let is_step = |sentence: &&str| INTENTION.is_match(sentence) && !NO_STEP.is_match(sentence);
    // Its reason may follow, as in "Let me fix that. The import is missing."
    let has_only_a_reason = line == prose && sentences.len() == 2 && !sentences[1].contains("I ");
    reply.ends_with([':', '：'])
        || sentences.last().is_some_and(is_step)
        || (has_only_a_reason && sentences.first().is_some_and(is_step))
}

/// Whether the answer says that files were changed.
pub fn claims_a_change(answer: &str) -> bool {
    let answer = answer.replace('’', "'");
    CLAIM.is_match(&answer) && !DENIAL.is_match(&answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_announcement_is_told_from_an_answer() {
        for reply in [
            "a.py is done. Now let me update b.py:",
            "Next, I’ll run the tests.",
            "The import is wrong, so I need to fix it",
            "I'll now make these changes:\n1. Update core.py\n2. Run the tests",
            "Let me fix that. The import is missing in core.py.",
            "Wait, I also have to fix the import in core.py.",
            "Now updating core.py...",
            "Moving on to core.py.",
            "Good. Now the tests.",
            "Found it!\n\n**Updating the callers:**",
            "Let's run them.\n```bash\npytest\n```",
            "a.py 已完成。接下来我将修改 b.py。",
        ] {
            assert!(announces_a_step(reply), "{reply}");
        }
        for reply in [
            "Rename x to y\n\nThe tests pass.",
            "Done. Let me know if you want more.",
            "b.py is out of scope, so I'll leave it alone.",
            "Let me see. It was the import, and I mended it.",
            "It now reads:\n```\nx = 2\n```",
            "Now the tests pass.",
            "I changed these:\n- a.py\n- b.py",
            "I should also mention that b.py is slow.",
            "The loader will let me pass any path.",
        ] {
            assert!(!announces_a_step(reply), "{reply}");
        }
    }

    #[test]
    fn a_claim_is_told_from_an_explanation() {
        for answer in
            ["I've renamed it.", "The import has been removed.", "Updated a.py.", "Rename x to y\n\nIt passes."]
        {
            assert!(claims_a_change(answer), "{answer}");
        }
        for answer in [
            "It parses dates.",
            "Add the flag -v to see more.",
            "I have not changed it.",
            "I removed the cache to test it. No files changed.",
        ] {
            assert!(!claims_a_change(answer), "{answer}");
        }
    }
}
