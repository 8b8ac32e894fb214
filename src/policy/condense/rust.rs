//! rustc's errors, and the panics of `cargo test`.

use super::log::{Finding, Log, join};

pub fn rustc(log: &Log<'_>) -> Vec<Finding> {
    let errors =
        log.sections(|line| (line.starts_with("error[") || line.starts_with("error: ")).then_some(line), str::is_empty);
    // Without an arrow it is cargo's closing remark, and no error of its own.
    let located = errors
        .into_iter()
        .filter(|(_, _, body)| body.first().is_some_and(|line| line.trim_start().starts_with("--> ")));
    let finding = |(_, heading, body): (usize, &str, &[&str])| Finding {
        test: None,
        message: join(
            std::iter::once(heading.trim_start_matches("error").trim_start_matches(": "))
                .chain(body[1..].iter().copied().filter(|line| line.trim() != "|")),
        ),
        place: body
            .iter()
            .filter(|line| line.contains("--> ") || line.contains("::: "))
            .find_map(|line| log.own_place(line)),
    };
    located.map(finding).collect()
}

pub fn panics(log: &Log<'_>) -> Vec<Finding> {
    let panic = |line| {
        Some((str::trim_start(line).strip_prefix("thread '")?.split_once('\'')?.0, line.split_once(" panicked at ")?.1))
    };
    let finding = |(_, (thread, at), body): (usize, (&str, &str), &[&str])| Finding {
        test: (thread != "main").then(|| thread.to_owned()),
        message: join(
            body.iter()
                .copied()
                .take_while(|line| !line.contains("stack backtrace:") && !line.contains("RUST_BACKTRACE")),
        ),
        place: std::iter::once(at)
            .chain(body.iter().copied().filter(|line| line.trim_start().starts_with("at ")))
            .find_map(|line| log.own_place(line)),
    };
    let mut findings: Vec<_> =
        log.sections(panic, |line| line.starts_with("---- ") || line == "failures:").into_iter().map(finding).collect();
    // A test can also fail by returning an error, or by not panicking.
    let outputs =
        log.sections(|line| line.strip_prefix("---- ")?.strip_suffix(" stdout ----"), |line| line == "failures:");
    for (_, test, body) in outputs.into_iter().filter(|(_, _, body)| !body.iter().any(|line| panic(line).is_some())) {
        let cause = body.iter().rposition(|line| line.starts_with("Error: ") || line.starts_with("note: "));
        findings.extend(cause.map(|at| Finding {
            test: Some(test.to_owned()),
            message: join(body[at..].iter().copied()),
            place: None,
        }));
    }
    findings
}
