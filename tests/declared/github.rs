//! The presets, with the real `gh` and a mock of GitHub's API.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::run;
use crate::support::*;

fn answer(query: &str) -> Value {
    let comments = json!({"nodes": [{"author": {"login": "octocat"}, "body": "Seen here too."}]});
    let check = json!({"__typename": "CheckRun", "name": "lint", "status": "COMPLETED", "conclusion": "SUCCESS"});
    let rollup = json!({"nodes": [{"commit": {"statusCheckRollup": {"contexts": {"nodes": [check]}}}}]});
    let item = json!({"id": "I", "number": 7, "title": "Dates", "state": "OPEN", "body": "Month 13.", "headRefName": "fix", "comments": comments, "statusCheckRollup": rollup});
    let repository = json!({
        "id": "R", "name": "r", "owner": {"login": "o"}, "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"},
        "hasIssuesEnabled": true, "issue": item, "pullRequest": item, "pullRequests": {"nodes": []},
    });
    match query {
        _ if query.contains("createPullRequest") => {
            json!({"createPullRequest": {"pullRequest": {"id": "P", "url": "http://github.localhost/o/r/pull/8"}}})
        }
        _ if query.contains("__type(") => json!({}),
        _ if query.contains("repo_000") => json!({"viewer": {"login": "o"}, "repo_000": repository}),
        _ if query.contains("node(") && query.contains("comments(") => json!({"node": {"comments": comments}}),
        _ => json!({"repository": repository, "node": item}),
    }
}

#[test]
#[ignore = "needs gh"]
fn the_presets_read_and_open_a_pull_request_only_for_clean_work() {
    let created = Arc::new(Mutex::new(Vec::new()));
    let seen = created.clone();
    let api = Server::start(move |request, stream| {
        assert_eq!(request.headers["authorization"], "token hush");
        seen.lock().unwrap().extend(request.body.pointer("/variables/input").cloned());
        respond(
            stream,
            200,
            "Content-Type: application/json\r\n",
            &json!({"data": answer(text(&request.body["query"]))}).to_string(),
        );
    });
    let replies = [call("gh_issue_view", json!({"number": 7})), bash("env > a")];
    // gh speaks plain HTTP to this name, and the proxy setting sends all of it to the mock.
    let project = Project::new(&[])
        .replies(replies)
        .env("GH_HOST", "github.localhost")
        .env("GH_TOKEN", "hush")
        .env("GH_REPO", "o/r");
    let project = project
        .env("HTTP_PROXY", &api.url)
        .env("HTTPS_PROXY", &api.url)
        .env("GH_NO_UPDATE_NOTIFIER", 1)
        .env("BRANT_TOOLS__WORKERS", "['gh_issue_view']");
    project.git(&["init", "--quiet", "--bare", "../origin"]);
    project.git(&["remote", "add", "origin", "http://github.localhost/o/r"]);
    project.git(&["remote", "set-url", "--push", "origin", "../origin"]);
    let output = |name: &str| run(&project, name, &["number=7"]).json(0)["data"]["stdout_tail"].clone();
    assert_eq!(output("gh_pr_view"), "#7 Dates (OPEN, from fix)\n\nMonth 13.\n\noctocat: Seen here too.");
    assert!(text(&output("gh_pr_checks")).starts_with("lint\tpass"));

    let clean = project.run(&["Fix it", "--tool=gh_issue_view"]).json(0);
    let issue = &project.engine.results()[0];
    assert!(issue.contains("#7 Dates (OPEN)\n\nMonth 13."), "{issue}");
    assert!(!project.files_at(&clean["branch"])["a"].contains("hush"));
    project.write("private", "notes");
    let dirty = project.run(&["Fix it"]).json(0);
    let create = |project: &Project, work: &Value| {
        run(project, "gh_pr_create", &[&format!("id={}", text(&work["id"])), "title=-It's $5", "body=a\nb"])
    };
    assert_eq!(create(&project, &clean).json(2)["error"]["code"], "TOOL_NOT_FOUND");
    let project = project.env("BRANT_TOOLS__PRESETS", "['gh_pr_create']");
    assert!(text(&create(&project, &dirty).json(2)["error"]["message"]).contains("uncommitted files"));
    assert_eq!(create(&project, &clean).json(0)["data"]["stdout_tail"], "http://github.localhost/o/r/pull/8");
    assert_eq!(project.git(&["-C", "../origin", "branch", "--format=%(refname:short)"]), text(&clean["branch"]));
    run(&project, "gh_pr_create", &[&format!("id={}", text(&clean["id"])), "title=Again"]).json(0);
    let [input, described] = &created.lock().unwrap()[..] else { panic!("not two pull requests") };
    assert_eq!(described["body"], project.brant(&["report", text(&clean["id"])]).stdout);
    assert_eq!(
        json!([input["title"], input["body"], input["headRefName"], input["baseRefName"]]),
        json!(["-It's $5", "a\nb", clean["branch"], "main"])
    );
}
