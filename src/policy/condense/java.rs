//! Java's stack traces, as the JVM, JUnit, Maven and Gradle print them.

use std::sync::LazyLock;

use regex::Regex;

use super::log::{Finding, Log, join, pattern};

/// A frame names no folder, so the project's own are those in no well-known package.
const FOREIGN: &[&str] = &[
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "kotlin.",
    "scala.",
    "junit.",
    "org.junit.",
    "org.opentest4j.",
    "org.assertj.",
    "org.hamcrest.",
    "org.mockito.",
    "org.gradle.",
    "org.apache.",
    "org.springframework.",
    "com.google.",
    "com.fasterxml.",
];

pub fn read(log: &Log<'_>) -> Vec<Finding> {
    static THROWN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"^\s*(?:Exception in thread "[^"]*" |=> )?((?:\w+\.)+[\w$]*(?:Exception|Error|Failure)\b.*)$"#)
    });
    static FRAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s+(?:at )?(?:\S*/)?([\w$.<>]+)\((\w+\.\w+:\d+)\)"));
    static TEST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:\d+\) (.+)|(?:\[ERROR\] )?(\S+) .*<<< (?:FAILURE|ERROR)!|(.+ > .+) FAILED)$"));
    let finding = |(at, thrown, body): (usize, &str, &[&str])| {
        let details = body.iter().position(|line| FRAME.is_match(line))?;
        let cause = body.iter().rposition(|line| line.trim_start().starts_with("Caused by: "));
        let own = |lines: &[&str]| {
            let mut frames = lines.iter().filter_map(|line| FRAME.captures(line));
            frames
                .find(|frame| !FOREIGN.iter().any(|package| frame[1].starts_with(package)))
                .map(|frame| frame[2].to_owned())
        };
        Some(Finding {
            test: log.lines[..at]
                .last()
                .and_then(|line| TEST.captures(line))
                .map(|found| found.extract::<1>().1[0].to_owned()),
            message: join(
                [thrown]
                    .into_iter()
                    .chain(body[..details].iter().copied())
                    .chain(cause.map(|at| body[at].trim_start())),
            ),
            place: cause.and_then(|at| own(&body[at..])).or_else(|| own(body)),
        })
    };
    log.sections(|line| Some(THROWN.captures(line)?.get(1)?.as_str()), |line| TEST.is_match(line))
        .into_iter()
        .filter_map(finding)
        .collect()
}
