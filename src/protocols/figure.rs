//! Finds a benchmark's figure in its output.

use std::sync::LazyLock;

use fancy_regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::text::clip;
use crate::model::{Code, Failure, Result};

/// It takes in any digits that follow a comma, so that `1,5` is refused and not read as 1.
const NUMBER: &str = r"[-+−]?(?:\d+(?:[,_]\d+)*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf(?:inity)?)\b";

pub struct Metric {
    name: String,
    pattern: Regex,
    is_users_pattern: bool,
}

impl Metric {
    pub fn new(name: &str, users_pattern: Option<&str>) -> Result<Self> {
        let by_name = || {
            format!(
                r#"(?<![\w.-]){}(?:[ \t]*\([^()\n]*\))?[ \t:="'|]+((?:{NUMBER})(?:[a-z:]\d[\w.:]*)?)"#,
                regex::escape(name)
            )
        };
        let built = RegexBuilder::new(&users_pattern.map_or_else(by_name, str::to_owned))
            .multi_line(true)
            .backtrack_limit(50_000_000)
            .build();
        let invalid = |why: String| {
            Failure::new(Code::InvalidPattern, format!("the metric's regex {why}"))
                .hint(r"Put a group around the number, as in `took ([\d.]+) ms`.")
        };
        match built.map_err(|error| invalid(format!("doesn't parse: {error}")))? {
            pattern if pattern.captures_len() < 2 => Err(invalid("has no group".into())),
            pattern => Ok(Self { name: name.to_owned(), pattern, is_users_pattern: users_pattern.is_some() }),
        }
    }

    /// The error says why there is no figure.
    pub fn read(&self, output: &str) -> Result<f64, String> {
        let last_in = |text: &str| {
            Some(self.pattern.captures_iter(text).map_while(Result::ok).last()?.get(1)?.as_str().to_owned())
        };
        let in_line =
            |line: &str| serde_json::from_str(line).ok().and_then(|json| self.in_json(&json)).or_else(|| last_in(line));
        let found = if self.is_users_pattern { last_in(output) } else { output.lines().rev().find_map(in_line) };
        let text = found.ok_or_else(|| format!("its output has no number for `{}`", self.name))?;
        number(text.trim())
            .ok_or_else(|| format!("`{}` is `{}`, which is not a plain, finite number", self.name, clip(&text, 40)))
    }

    /// By its dotted path, or else by its name at any depth.
    fn in_json(&self, json: &Value) -> Option<String> {
        let own = json.get(&self.name).or_else(|| json.pointer(&format!("/{}", self.name.replace('.', "/"))));
        let text = own.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        text.or_else(|| json.as_object()?.values().find_map(|inner| self.in_json(inner)))
    }
}

fn number(text: &str) -> Option<f64> {
    static GROUPED: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new(r"^\D?[1-9]\d{0,2}(,\d{3})+([.eE][^,]*)?$").expect("a valid regex"));
    let plain = (!text.contains(',') || GROUPED.is_match(text)).then(|| text.replace([',', '_'], "").replace('−', "-"));
    plain?.parse().ok().filter(|number: &f64| number.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_figure_is_read_as_benchmarks_print_it() {
        let cases = [
            ("ops", "ops: 1\nops: 1.5e3\nops were measured", Some(1500.0)),
            ("ops", "ops=1,234.5 ms", Some(1234.5)),
            ("p99_ms", "p50_ms 3 p99_ms 12 max_p99_ms 40", Some(12.0)),
            ("p99", "p999 7\np99 (ms): -.5, and so on", Some(-0.5)),
            ("ops", "ops 0", Some(0.0)),
            ("ops", r#"{"warm": {"ops": 1}, "ops": "2"}"#, Some(2.0)),
            ("run.ops", r#"{"run": {"ops": 3}}"#, Some(3.0)),
            ("ops", "{\n  \"ops\": 4,\n  \"n\": 9\n}", Some(4.0)),
            ("ops", "ops: 5\nops: NaN", None),
            ("ops", "ops: 5\n{\"ops\": null}", None),
            ("ops", "ops: 1e999", None),
            ("ops", "ops: 1,5", None),
            ("real", "real 0m9.5s", None),
            ("t", "t: 1:23.4", None),
            ("t", "t: 12ms", Some(12.0)),
            ("ops", "ops: 0,125", None),
            ("ops", "loops: 5 ops2 6", None),
        ];
        for (name, output, expected) in cases {
            assert_eq!(Metric::new(name, None).unwrap().read(output).ok(), expected, "{output}");
        }
        assert_eq!(Metric::new("t", Some(r"^took (\S+)s$")).unwrap().read("took 1s\ntook 2.5s\n"), Ok(2.5));
    }
}
