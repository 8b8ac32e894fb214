//! Awkward values arrive as one unchanged argument, or are refused.

use serde_json::{Map, json};

use super::with_tools;

const PARTS: &[&str] = &[
    "a",
    "Z",
    "0",
    "07",
    " ",
    "  ",
    "\t",
    "'",
    "\"",
    "\\",
    "%",
    "%PATH%",
    "^",
    "!",
    "(",
    ")",
    "{",
    "}",
    "[",
    "*",
    "?",
    "~",
    "#",
    "@",
    ",",
    "=",
    ":",
    ".",
    "-",
    "--%",
    "/",
    "é",
    "日本",
    "’",
    "“",
    "–",
    "1kb",
    r"C:\Program Files (x86)\a b",
];
const HOSTILE: &[&str] = &["$HOME", ";", "&", "|", "\n", "`", ">"];
const ORDINARY: &[&str] = &[r"C:\Program Files (x86)\a b", "it's \"so\" 100% ^fine!", ""];
/// Each place where a placeholder may stand, and the argument that it should make.
const PLACES: &[(&str, &str)] = &[
    ("{v}", "{v}"),
    ("\"{v}\"", "{v}"),
    ("'{v}'", "{v}"),
    ("--x={v}", "--x={v}"),
    ("{v}/z", "{v}/z"),
    ("\"a {v} z\"", "a {v} z"),
    ("{v}{v}", "{v}{v}"),
];

/// `declare` makes a tool that prints each of these words between brackets.
async fn round_trip(rounds: u64, declare: impl Fn(&[&str]) -> (String, Vec<usize>)) {
    let (tool, places) = declare(&PLACES.iter().map(|(place, _)| *place).collect::<Vec<_>>());
    let project = with_tools(&format!("[tool.t]\n{tool}"));
    let tools = brant::Orchestrator::start(project.config()).await.unwrap().declared_tools(&project.repo);
    let generated = (0..rounds).map(|seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..rng.usize(1..7))
            .map(|_| *rng.choice(if seed % 10 == 0 { HOSTILE } else { PARTS }).unwrap())
            .collect::<String>()
    });
    let mut refused = 0;
    for value in ORDINARY.iter().map(|value| (*value).to_owned()).chain(generated) {
        let envelope = tools.run("t", Map::from_iter([("v".into(), json!(value))]), drop).await;
        if envelope.error.as_ref().is_some_and(|error| error.code == brant::ToolCode::ToolArgInvalid)
            && !ORDINARY.contains(&&*value)
        {
            refused += 1;
            continue;
        }
        let expected: String =
            places.iter().map(|&place| format!("[{}]", PLACES[place].1.replace("{v}", &value))).collect();
        assert_eq!(envelope.data["stdout_tail"], expected, "{value:?}: {envelope:#?}");
    }
    assert!(refused < rounds / 2, "{refused}");
}

fn script(interpreter: &str, words: &[&str]) -> (String, Vec<usize>) {
    (
        format!("interpreter = '{interpreter}'\ncommand = '''/usr/bin/printf '[%s]' {} '''", words.join(" ")),
        (0..words.len()).collect(),
    )
}

#[tokio::test]
async fn through_sh_and_argv() {
    round_trip(150, |words| script("raw", words)).await;
    round_trip(50, |_| ("argv = ['printf', '[%s]', '{v}', '--x={v}']".into(), vec![0, 3])).await;
}

#[tokio::test]
#[ignore = "needs PowerShell"]
async fn through_powershell() {
    let rounds = std::env::var("QUOTING_ROUNDS").map_or(40, |rounds| rounds.parse().unwrap());
    round_trip(rounds, |words| script("powershell", words)).await;
}
