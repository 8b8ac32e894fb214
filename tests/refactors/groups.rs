use super::{mend_what_was_said, openings, project};
use crate::support::*;

const CORE: &str = "check = 'grep -q old core || sh lint.sh'\n[[task]]\nname = 'core'\nrun = 'echo new > core'\nscope = ['core', 'src/rest']\nstaged = true\n";

fn caller(name: &str, more: &str) -> String {
    format!("[[task]]\nname = '{name}'\nprompt = '{name}'\nscope = ['src/{name}/**']\nafter = ['core']\n{more}\n")
}

/// At first it mends only the file `one` of its folder.
fn forgetful(request: &Request) -> Reply {
    match request.task() {
        folder @ ("a" | "b" | "c") if request.turn() == 0 => write(&format!("src/{folder}/one"), "new\n"),
        _ => mend_what_was_said(request),
    }
}

#[test]
fn a_failure_goes_to_every_task_that_owns_a_file_which_it_names_and_to_no_other() {
    let paths = ["core", "src/a/one", "src/a/two", "src/b/one", "src/b/two", "src/c/one"];
    let project = project(&paths.map(|path| (path, "old\n"))).script(forgetful);
    project.plan([CORE, &caller("a", ""), &caller("b", ""), &caller("c", "")].concat()).json(0);
    let returns: Vec<_> =
        project.engine.requests().into_iter().filter(|request| request.last().starts_with("All steps")).collect();
    let mut told: Vec<_> =
        returns.iter().map(|request| (request.task(), request.last().matches("/two:1").count())).collect();
    told.sort();
    assert_eq!(told, [("a", 1), ("b", 1)]);
}

#[test]
fn a_failure_that_no_task_may_mend_goes_to_a_closing_task() {
    let project = project(&["core", "src/a/one", "src/rest"].map(|path| (path, "old\n"))).script(forgetful);
    let outcome = project.plan([CORE, &caller("a", "")].concat()).json(0);
    assert_eq!(statuses(&outcome), ["core=completed", "a=completed", "closing-1=completed"]);
    assert!(openings(&project)[1].last().contains("Change only: core, src/a/**, src/rest\n"));
}

#[test]
fn a_worker_is_not_asked_to_pass_a_check_that_fails_in_its_siblings_files() {
    let project = project(&["core", "src/a/one", "src/b/one"].map(|path| (path, "old\n"))).script(forgetful);
    project.plan([CORE, &caller("a", "check = 'sh lint.sh'"), &caller("b", "check = 'sh lint.sh'")].concat()).json(0);
    assert_eq!(project.engine.requests().iter().filter(|request| !request.is_warm_up()).count(), 4);
}

#[test]
fn a_command_runs_again_after_its_input_is_repaired() {
    let project = project(&[("schema", "old\n"), ("generated", "old\n")]).script(|request| match request.last() {
        told if told.contains("fails on the result") => write("schema", "right\n"),
        _ => steps(request, &[write("schema", "typo\n")]),
    });
    let plan = "check = '! grep typo schema'
        task = [{name = 'schema', prompt = 'go', staged = true}, {name = 'generate', run = 'cp schema generated', after = ['schema']}]";
    assert_eq!(project.files_at(&project.plan(plan).json(0)["branch"])["generated"], "right");
}
