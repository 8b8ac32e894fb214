//! The code keeps to the map in ARCHITECTURE.md, and the docs to the code.

use std::collections::BTreeSet;
use std::path::Path;

/// A module may use only those in rows above its own. Those in the actors' row call each other too.
const ROWS: &[&[&str]] = &[
    &["model"],
    &["protocols"],
    &["config", "telemetry"],
    &["policy"],
    &["ast", "engine", "sandbox", "store"],
    &["files", "toolchain"],
    &["git", "extensions", "embedding"],
    &["worktree", "bridge"],
    &["actors", "agent", "evolve", "fleet", "job", "landing"],
    &["orchestrator"],
    &["server"],
];

/// Crates that only some modules may know.
const CONFINED: &[(&str, &[&str])] = &[
    ("ractor", &["actors"]),
    ("async_nats", &["fleet"]),
    ("rusqlite", &["store"]),
    ("clap", &["cli"]),
    ("axum", &["server", "cli"]),
    ("rmcp", &["server", "extensions"]),
    ("seccompiler", &["sandbox"]),
];

fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[test]
fn modules_use_only_the_layers_above_them() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let row = |module: &str| {
        ROWS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("`{module}` has no row"))
    };
    for path in ignore::Walk::new(&source)
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.is_file() && path.parent() != Some(&source))
    {
        let module = path.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        let code = std::fs::read_to_string(&path).unwrap();
        for (name, owners) in CONFINED {
            assert!(owners.contains(&module) || !code.contains(&format!("{name}::")), "{path:?} uses {name}");
        }
        for used in code.split("crate::").skip(1).map(|rest| rest.split(|c: char| !c.is_alphanumeric()).next().unwrap())
        {
            assert!(
                used == module || row(used) < row(module) || (row(used), row(module)) == (row("actors"), row("actors")),
                "{path:?} uses {used}"
            );
        }
    }
}

#[test]
fn each_kind_of_write_has_one_place() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files: Vec<_> =
        ignore::Walk::new(&source).map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()).collect();
    let holding = |words: &str| {
        let found = files.iter().filter(|path| std::fs::read_to_string(path).unwrap().contains(words));
        found.map(|path| path.strip_prefix(&source).unwrap().to_str().unwrap()).collect::<BTreeSet<_>>()
    };
    assert_eq!(holding("\"update-ref\""), ["git/refs.rs"].into());
    assert_eq!(holding("RefWriter("), ["actors/git.rs", "git/refs.rs"].into());
    assert_eq!(holding("UPDATE work"), ["store/schema.rs", "store/states.rs"].into());
}

#[test]
fn every_error_code_and_setting_is_documented() {
    let outcomes = read("docs/outcomes.md");
    for code in brant::Code::ALL {
        assert!(outcomes.contains(&format!("| `{code}` |")), "{code}");
    }
    let (page, defaults) = (read("docs/configuration.md"), serde_json::to_value(brant::Config::defaults("")).unwrap());
    for (section, settings) in defaults.as_object().unwrap() {
        for key in settings.as_object().unwrap().keys() {
            assert!(page.contains(&format!("`{section}.{key}`")), "{section}.{key}");
        }
    }
}
