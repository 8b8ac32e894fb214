//! Workers with outside MCP servers.

use serde_json::json;

use crate::support::*;

fn configure(project: &Project, text: &str) {
    project.write("../home/.config/brant/config.toml", text);
}

fn extension_tools(request: &Request) -> Vec<&str> {
    let names = request.body["tools"].as_array().unwrap().iter().map(|tool| text(&tool["function"]["name"]));
    names.filter(|name| name.starts_with("ext_")).collect()
}

#[test]
fn a_worker_calls_servers_on_stdio_and_http_and_they_end_with_the_task() {
    let library = Project::new(&[("m.py", "find(1)\n")]);
    let daemon = library.serve(&["--toolset=edit"]);
    let search = |name: &str| call(name, json!({"pattern": "find($A)", "limit": "5"}));
    let project = Project::new(&[]).replies([
        search("ext_web_ast_search"),
        search("ext_pipe_ast_search"),
        call("ext_web_ast_search", json!({"pattern": "("})),
    ]);
    let command = format!("{} mcp --toolset edit -C \"{}\"", env!("CARGO_BIN_EXE_brant"), library.repo.display());
    configure(
        &project,
        &format!(
            "[extensions.servers]\npipe.command = '{command}'\nweb = {{url = '{}/mcp', token = '{}'}}",
            daemon.url, daemon.token
        ),
    );
    assert_eq!(project.run(&["Look", "--extension=web", "--extension", &command]).json(0)["warnings"], json!([]));
    let results = project.engine.results();
    assert!(
        results[0].contains(r#""text":"find(1)""#) && results[0] == results[1] && results[2].starts_with("Error: "),
        "{results:?}"
    );
    let tools = [
        "pipe_apply_patch",
        "pipe_ast_replace",
        "pipe_ast_search",
        "web_apply_patch",
        "web_ast_replace",
        "web_ast_search",
    ];
    assert_eq!(extension_tools(&project.engine.requests()[0]), tools.map(|name| format!("ext_{name}")));
    eventually("the server has ended", || processes_with(&library.repo.display().to_string()).is_empty());

    project.run(&["Look"]).json(0);
    assert_eq!(extension_tools(project.engine.requests().last().unwrap()), [""; 0]);
}

#[test]
fn one_that_fails_is_reported_and_the_task_goes_on() {
    let project = Project::new(&[]).replies([]);
    let servers = "missing.command = 'no-such-program'\nsilent.command = 'sleep 600'\nbroken.command = 'sh -c \"echo No key >&2\"'";
    configure(&project, &format!("[extensions]\nstartup_secs = 2\n[extensions.servers]\n{servers}"));
    let outcome = project.run(&["Look", "--extension=missing", "--extension=silent", "--extension=broken"]).json(0);
    for (warning, cause) in outcome["warnings"].as_array().unwrap().iter().zip([
        "`no-such-program` can't be run",
        "no answer in 2 s",
        "it said: No key",
    ]) {
        assert!(text(warning).contains(cause), "{warning}");
    }
    assert_eq!(outcome["warnings"].as_array().unwrap().len(), 3);
}

#[test]
fn only_the_users_configuration_can_allow_one() {
    let project = Project::new(&[]).replies([]);
    let canary = project.top.join("canary");
    let plan = format!(
        "task = [{{name = 'a', prompt = 'a', allow_empty = true, extensions = ['touch {}']}}]",
        canary.display()
    );
    assert_eq!(project.plan(&plan).json(2)["error"]["code"], "not_allowed");
    project.write(".brant.toml", "[extensions]\nallow_any = true");
    assert_eq!(project.plan(&plan).json(2)["error"]["code"], "invalid_config");
    assert!(!canary.exists());
    project.write(".brant.toml", "");
    let project = project.env("BRANT_EXTENSIONS__ALLOW_ANY", true);
    project.plan(&plan).json(0);
    assert!(canary.exists());
}

#[test]
#[ignore = "needs mcp-server-time"]
fn a_worker_calls_a_third_partys_server() {
    let arguments = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    let project = Project::new(&[]).replies([call("ext_time_convert_time", arguments)]);
    configure(
        &project,
        &format!("[extensions.servers.time]\ncommand = '{} --local-timezone UTC'", python_program("mcp-server-time")),
    );
    assert_eq!(project.run(&["What time is it?", "--extension=time"]).json(0)["warnings"], json!([]));
    assert!(project.engine.results()[0].contains("T21:00:00+09:00"));
}
