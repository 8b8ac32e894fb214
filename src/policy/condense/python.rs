//! pytest's reports, and the plain tracebacks of unittest and of scripts.

use super::log::{Finding, Log, join};

pub fn pytest(log: &Log<'_>) -> Vec<Finding> {
    let heading = |line| {
        let name = str::strip_prefix(line, '_')?.strip_suffix('_')?.trim_matches('_').strip_prefix(' ')?.trim();
        name.contains(char::is_alphanumeric).then_some(name)
    };
    let finding = |(_, test, body): (usize, &str, &[&str])| Finding {
        test: Some(test.to_owned()),
        message: join(body.iter().filter_map(|line| line.strip_prefix("E  "))),
        place: body
            .iter()
            .rev()
            .filter(|line| !line.starts_with([' ', '>']) && !line.starts_with("E  "))
            .find_map(|line| log.own_place(line)),
    };
    log.sections(heading, |line| line.starts_with("===") || line.contains("- Captured "))
        .into_iter()
        .map(finding)
        .collect()
}

pub fn tracebacks(log: &Log<'_>) -> Vec<Finding> {
    let starts = |line: &str| (line == "Traceback (most recent call last):").then_some(());
    let ends = |line: &str| {
        line.starts_with("=====")
            || line.starts_with("-----")
            || line.starts_with("During handling")
            || line.starts_with("The above exception")
    };
    let finding = |(at, (), body): (usize, (), &[&str])| {
        let (frames, message) = body.split_at(body.iter().take_while(|line| line.starts_with(' ')).count());
        let heading = log.lines[..at]
            .iter()
            .rev()
            .take(3)
            .find_map(|line| line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: ")));
        Finding {
            test: heading.map(str::to_owned),
            message: join(message.iter().copied().take(20)),
            place: frames
                .iter()
                .rev()
                .filter(|line| line.trim_start().starts_with("File "))
                .find_map(|line| log.own_place(line)),
        }
    };
    log.sections(starts, ends).into_iter().map(finding).collect()
}
