//! Checkouts as people really have them.

use crate::support::*;

crate::at_both_levels!(
    odd_checkouts,
    a_folder_without_git_or_without_commits,
    submodules_are_filled_and_cannot_be_changed
);

#[test]
fn a_folder_may_become_a_file_or_a_link_and_back() {
    const SWAP: &str = "rm -r file dir linked; mkdir file; echo 1 > file/in; echo 2 > dir; ln -s file linked";
    let project = Project::new(&[("file", "x"), ("dir/in", "x"), ("linked/in", "x")]).replies([bash(SWAP)]);
    let swapped = files(&[("dir", "2"), ("file/in", "1"), ("linked", "file")]);
    assert_eq!(project.files_at(&project.run(&["Swap"]).json(0)["commit"]), swapped);
    project.command("sh").args(["-c", SWAP]).status().unwrap();
    assert_eq!(project.files_at(&project.run(&["Look", "--read-only"]).json(0)["base"]), swapped);
}

/// Has a worker in `dir` copy the file `a`, with a check, and applies the result.
#[track_caller]
fn copy_in(project: &Project, dir: &str, root: &str) {
    let outcome = project.run(&["Copy", "-C", dir, "--check", "cmp a b", "--apply"]).json(0);
    assert_eq!(outcome["files_changed"], serde_json::json!(["b"]), "{dir}: {:?}", project.engine.results());
    assert_eq!(project.read(&format!("{root}/b")), project.read(&format!("{root}/a")));
    std::fs::remove_file(project.repo.join(root).join("b")).unwrap();
}

fn copier(project: Project, level: &str) -> Project {
    project.replies([bash("git log -1 && git status && cp a b")]).env("BRANT_SANDBOX__MODE", level)
}

fn odd_checkouts(level: &str) {
    let project = copier(Project::new(&[("a", "one\n"), ("sub/dir/x", "")]), level);
    project.commit();
    copy_in(&project, "sub/dir", ".");
    project.git(&["worktree", "add", "--quiet", "--detach", "../linked é's tree"]);
    project.write("../linked é's tree/a", "dirty\n");
    copy_in(&project, "../linked é's tree", "../linked é's tree");
    project.git(&["clone", "--quiet", "--depth=1", &format!("file://{}", project.repo.display()), "../shallow"]);
    copy_in(&project, "../shallow", "../shallow");
    project.git(&["clone", "--quiet", "--shared", "-c", "core.autocrlf=true", ".", "../borrower"]);
    copy_in(&project, "../borrower", "../borrower");
}

fn a_folder_without_git_or_without_commits(level: &str) {
    let project = Project::folder("a földer", &[("a", "one\n"), (".env", "secret")]);
    let state = project.top.join("state of é");
    let project = copier(project, level).env("BRANT_HOME", state.display());
    copy_in(&project, ".", ".");
    let task = &project.brant(&["list", "--json"]).json(0)["tasks"][0];
    assert!(
        project.brant(&["diff", text(&task["id"])]).stdout.ends_with("+one\n") && !project.repo.join(".git").exists()
    );
    project.run(&["Copy", "--check", "! test -e .env"]).json(0);
    project.git(&["init", "--quiet"]);
    copy_in(&project, ".", ".");
    assert_eq!(project.git(&["status", "--short"]), "?? .env\n?? a");
}

fn submodules_are_filled_and_cannot_be_changed(level: &str) {
    let library = Project::new(&[("lib.txt", "library\n")]);
    let project =
        Project::new(&[]).env("BRANT_SANDBOX__MODE", level).script(|request| steps(request, &[bash(request.task())]));
    project.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "--quiet",
        library.repo.to_str().unwrap(),
        "deps/lib",
    ]);
    project.commit();
    assert_eq!(project.run(&["echo x > deps/lib/lib.txt"]).json(1)["error"]["code"], "out_of_scope");
    let outcome =
        project.run(&["cp deps/lib/lib.txt copy", "--check", "grep library copy && cmp copy deps/lib/lib.txt"]).json(0);
    assert_eq!(outcome["files_changed"], serde_json::json!(["copy"]));
}
