//! Tells from its words whether a reply without a call is the answer that it would be taken for.

use std::sync::LazyLock;

use regex::Regex;

/// A sentence in which the model says what it is about to do.
static INTENTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) (^|[,;:—]\s*) ((now|next|then|first|so|ok|okay|finally|and) ,?\s+)*
          (let\s(me|us) | let's | i(\swill|'ll|\sam\sgoing\sto|'m\sgoing\sto|\s(still\s|also\s|now\s)?need\sto)) \b
        | ^(现在|接下来|下面|然后)?，?(让我|我来|我将|我需要)",
    )
});

/// It looks like one, and is an offer, a remark on what was not done, or the start of the answer itself.
static NO_STEP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) \blet\s(me|us)\sknow\b | \bif\syou\b | \?$
        | (will|'ll|let\sme|let's|\sto) \s (not|leave|keep|stop|note|mention|assume|summari[sz]e|explain|be|point) \b",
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
    let line = before_code.unwrap_or(reply).trim_end().lines().next_back().unwrap_or_default();
    let sentences = line.split(". ").flat_map(|part| part.split("! ")).flat_map(|part| part.split('。'));
    let sentence = sentences.map(str::trim).filter(|sentence| !sentence.is_empty()).last().unwrap_or_default();
    reply.ends_with([':', '：']) || (INTENTION.is_match(sentence) && !NO_STEP.is_match(sentence))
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
