//! rustc's reports, whose form ruff has too, and the panics of `cargo test`.

use super::log::{Finding, Log, join};

pub fn errors(log: &Log<'_>) -> Vec<Finding> {
    let is_error = |line: &str| {
        let label = line.split([' ', ':', '[']).next().unwrap_or_default();
        !label.is_empty() && !["warning", "note", "help"].contains(&label) && !label.starts_with(char::is_numeric)
    };
    reports(log, is_error)
}

pub fn warnings(log: &Log<'_>) -> Vec<Finding> {
    reports(log, |line| line.starts_with("warning"))
}

fn reports(log: &Log<'_>, is_heading: impl Fn(&str) -> bool) -> Vec<Finding> {
    fn arrow(line: &str) -> Option<&str> {
        let line = line.trim_start();
        line.strip_prefix("--> ").or(line.strip_prefix("::: "))
    }
    let place = |line: &&str| {
        let mut parts = arrow(line)?.rsplitn(3, ':').skip(1);
        let (number, path) = (parts.next()?, parts.next()?);
        log.place(path, number)
    };
    let report = |at: usize| {
        let heading = log.lines[at].strip_prefix("error").unwrap_or(log.lines[at]).trim_start_matches(": ");
        let body = &log.lines[at + 1..];
        let body = &body[..body.iter().take(60).take_while(|line| !line.is_empty()).count()];
        let details = body[1..].iter().copied().filter(|line| line.trim() != "|");
        Finding {
            test: None,
            message: join(std::iter::once(heading).chain(details)),
            place: body.iter().find_map(place),
        }
    };
    // Without an arrow it is a closing remark, and no report of its own.
    let is_located = |pair: &[&str]| pair[1].trim_start().starts_with("--> ") && is_heading(pair[0]);
    log.lines.windows(2).enumerate().filter(|(_, pair)| is_located(pair)).map(|(at, _)| report(at)).collect()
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
