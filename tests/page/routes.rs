//! What the page is served, without a browser.

use serde_json::json;

use crate::support::*;

#[test]
fn the_page_needs_no_token_and_its_data_does() {
    let project = Project::new(&[]).replies([write("a", "a")]);
    let id = project.run(&["Write a", "--check", "printf '\\033[31mred'"]).json(0)["id"].clone();
    let id = text(&id);
    let address = project.brant(&["page", "--json"]).json(0)["url"].clone();
    let daemon = project.daemon();
    assert_eq!(address, format!("{}/#token={}", daemon.url, daemon.token));
    let page = daemon.request("GET", "/").send().unwrap();
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    let shared = ["timeline", "stats", "check-log", "live"].map(|route| format!("/api/work/{id}/{route}"));
    let own = ["summary", "tasks", "steps", "files", "hunks", "logs"].map(|route| format!("/api/page/{id}/{route}"));
    for route in shared.iter().chain(&own).map(String::as_str).chain(["/api/page/words"]) {
        assert_eq!(daemon.request("GET", route).send().unwrap().status(), 401, "{route}");
    }
    assert_eq!(daemon.text(&format!("/api/work/{id}/check-log")), "red");
    assert_eq!(daemon.get(&format!("/api/work/{id}/stats"))["usage"]["turns"], 2);

    let log = daemon.get(&format!("/api/page/{id}/logs"))["logs"][0]["name"].clone();
    assert_eq!(daemon.get(&format!("/api/page/{id}/logs/{}", text(&log)))["text"], "red");
    assert_eq!(daemon.get(&format!("/api/page/{id}/logs/..%2F..%2Fjournal.lock"))["error"]["code"], "not_found");
}

#[test]
fn the_binary_has_every_file_of_the_page() {
    let project = Project::new(&[]);
    let daemon = project.serve(&[]);
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/page")).unwrap().flatten() {
        let name = file.file_name().into_string().unwrap();
        if (name.ends_with(".js") || name.ends_with(".css")) && name != "eslint.config.js" {
            assert_eq!(daemon.request("GET", &format!("/page/{name}")).send().unwrap().status(), 200, "{name}");
        }
    }
}

#[test]
fn a_files_diff_says_what_it_does_not_show() {
    let project = Project::new(&[("old name", "kept\n"), ("gone", "bye\n"), ("script", "true\n")]);
    let command = "mv 'old name' 'new é*'; rm gone; chmod +x script; head -c 9 /dev/zero > binary; \
        seq 1000000 > huge; seq 100000 > long.py";
    let id = project.plan(format!("task = [{{name = 'a', run = {}}}]", json!(command))).json(0)["id"].clone();
    let daemon = project.serve(&[]);
    let between = |old: &str, new: &str| {
        let wanted = json!({"files": [{"path": new, "old_path": old}]});
        daemon.post(&format!("/api/page/{}/hunks", text(&id)), wanted).1["files"][0].clone()
    };
    let file = |path| between(path, path);
    assert_eq!(between("old name", "new é*"), json!({"hunks": [], "notes": []}));
    let removal = json!({"sign": "-", "old": 1, "new": null, "spans": [["", "bye"]]});
    assert_eq!(file("gone"), json!({"hunks": [[removal]], "notes": ["The file is deleted."]}));
    assert_eq!(file("script")["notes"], json!(["Its mode changes from 100644 to 100755."]));
    assert_eq!(file("binary")["notes"][1], "A binary file is not shown.");
    assert_eq!(file("huge")["notes"][1], "A file of over 4 MiB is not shown; `brant diff` has it.");
    let notes = [
        "A new file.",
        "A file of over 512 KiB is not highlighted.",
        "97000 more lines follow these 3000; `brant diff` has them all.",
    ];
    assert_eq!(file("long.py")["notes"], json!(notes));
    assert_eq!(file("missing")["notes"], json!(["The work has no such file."]));
}
