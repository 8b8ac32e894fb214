//! Tools that report on a line that starts with its place: gcc, clang, javac, tsc, go, mypy, pyright and ruff.

use std::sync::LazyLock;

use regex::Regex;

use super::log::{Finding, Log, join, pattern};

pub fn errors(log: &Log<'_>) -> Vec<Finding> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"(?:  )?(\S.*?\.\w+):(\d+)(?::\d+)?(?::| -) (?:fatal )?error(?:\[\w+\])?:? (.*)",
            r"(\S.*?\.(?:pyi?|ipynb)):(\d+):\d+: ((?:[A-Z]+\d+|[a-z]+-[a-z-]+|unformatted)\b.*)",
            r"(\S.*?\.\w+)\((\d+),\d+\): error (.*)",
            r"\[ERROR\] (\S.*?\.\w+):\[(\d+),\d+\] (.*)",
            r"(?:vet: )?(\S+\.go):(\d+):\d+: (.*)",
            r"(.*?)()(?:: |\) )(undefined reference to .*|multiple definition of .*)",
        ];
        pattern(&format!("^(?:{})$", forms.join("|")))
    });
    read(log, &ERROR)
}

pub fn warnings(log: &Log<'_>) -> Vec<Finding> {
    static WARNING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:(?:  )?(\S.*?\.\w+):(\d+)(?::\d+)?(?::| -) warning:? (.*)|\[WARNING\] (\S.*?\.\w+):\[(\d+),\d+\] (.*))$",
        )
    });
    read(log, &WARNING)
}

fn read(log: &Log<'_>, heading: &Regex) -> Vec<Finding> {
    let finding = |(at, (_, [path, line, message]), details): (usize, (&str, [&str; 3]), &[&str])| {
        let own = log.place(path, line);
        // An error in a library's template is reported after the project's line that used it.
        let user = || {
            log.lines[..at]
                .iter()
                .rev()
                .take(20)
                .filter(|line| line.contains("required from"))
                .find_map(|line| log.own_place(line))
        };
        let excerpt = join(details.iter().copied().filter(|_| own.is_some()).take(4));
        Finding { test: None, message: join([message, &excerpt]), place: own.or_else(user) }
    };
    log.sections(|line| heading.captures(line).map(|found| found.extract()), |line| !line.starts_with([' ', '\t']))
        .into_iter()
        .map(finding)
        .collect()
}
