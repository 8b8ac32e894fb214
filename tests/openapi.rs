//! The daemon's OpenAPI description and the schema of plan files, as other programs read them.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

const PLAN: &str = "check = 'true'\ntask = [{name = 'a', prompt = 'Write a'}]";

/// Says what is wrong with `value`, by the schema at `pointer` in `document`.
fn fault(document: &Value, pointer: &str, value: &Value) -> Option<String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:document", document.clone()).unwrap();
    let schema = compiler.compile(&format!("urn:document#{pointer}"), &mut schemas).unwrap();
    schemas.validate(value, schema).err().map(|error| format!("{error:#}"))
}

#[test]
fn the_answers_about_real_work_fit_the_description() {
    let project = Project::new(&[]).replies([write("a", "a")]);
    let daemon = project.serve(&[]);
    let description: Value = daemon.request("GET", "/openapi.json").send().unwrap().json().unwrap();
    assert_eq!(description, project.brant(&["schema", "openapi"]).json(0));
    let check = |method: &str, path: &str, status: u16, answer: &Value| {
        let path = path.replace('/', "~1").replace('{', "%7B").replace('}', "%7D");
        let pointer = format!("/paths/{path}/{method}/responses/{status}/content/application~1json/schema");
        assert_eq!(fault(&description, &pointer, answer), None, "{method} {path}");
        assert_ne!(fault(&description, &pointer, &json!({})), None, "{method} {path} takes anything");
    };
    let (status, accepted) = daemon.post("/api/work", json!({"plan": PLAN}));
    check("post", "/api/work", status, &accepted);
    let plan = daemon.get("/api/work/last/wait");
    for (path, methods) in description["paths"].as_object().unwrap() {
        if methods["get"]["responses"]["200"]["content"]["application/json"].is_object() {
            for id in [&plan["id"], &plan["tasks"][0]["id"]] {
                check("get", path, 200, &daemon.get(&path.replace("{id}", text(id))));
            }
        }
    }
    for line in daemon.text("/api/work/a/events").split("event: end").next().unwrap().lines() {
        let Some(event) = line.strip_prefix("data: ") else { continue };
        assert_eq!(fault(&description, "/components/schemas/Event", &serde_json::from_str(event).unwrap()), None);
    }
}

#[test]
fn the_plan_schema_takes_the_example_plans_and_finds_slips() {
    let schema = Project::new(&[]).brant(&["schema", "plan"]).json(0);
    let fault_in = |plan: &str| fault(&schema, "", &toml::from_str(plan).unwrap());
    for example in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("config/plans")).unwrap() {
        assert_eq!(fault_in(&std::fs::read_to_string(example.unwrap().path()).unwrap()), None);
    }
    assert_eq!(fault_in("task = [{name = 'a', prompt = 'b', review = true, for_each = {command = 'c'}}]"), None);
    for slip in
        ["prompt = 'b', scopes = []", "prompt = 'b', run = 'c'", "after = []", "run = 'b', for_each = {cmd = 'c'}"]
    {
        assert_ne!(fault_in(&format!("task = [{{name = 'a', {slip}}}]")), None, "{slip}");
    }
}

#[test]
#[ignore = "needs openapi-python-client"]
fn a_generated_python_client_runs_a_plan() {
    let project = Project::new(&[]).replies([write("a", "a")]);
    let daemon = project.serve(&[]);
    project.write("../generator.yaml", "post_hooks: []");
    let mut generator = project.command(python_program("openapi-python-client"));
    generator.args(["generate", "--url", &format!("{}/openapi.json", daemon.url), "--config", "../generator.yaml"]);
    generator.args(["--meta", "none", "--output-path", "../brant_client", "--fail-on-warning"]);
    let mut client = project.command(python_program("python"));
    client.env("PYTHONPATH", "..").args([&test_program("openapi_client.py"), &daemon.url, &daemon.token, PLAN]);
    for mut command in [generator, client] {
        let ran = Ran::of(command.spawn().unwrap());
        assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
    }
    assert_eq!(project.read("a"), "a");
}

#[test]
#[ignore = "needs schemathesis"]
fn schemathesis_finds_no_mismatch() {
    let project = Project::new(&[]).replies([write("a", "a")]);
    project.write("../tools.toml", "[tool.hello]\ninterpreter = 'sh'\ncommand_template = 'echo hello'");
    let tools = project.repo.with_file_name("tools.toml");
    let project = project.env("BRANT_TOOLS__FILE", tools.display());
    let daemon = project.serve(&[]);
    let plan = project.plan(PLAN).json(0);
    // Clearing up comes last, or it would take away the work that the other routes are asked about.
    for selection in ["--exclude-operation-id", "--include-operation-id"] {
        let mut schemathesis = project.command(python_program("schemathesis"));
        schemathesis.current_dir(project.repo.parent().unwrap()).env("PYTHONDONTWRITEBYTECODE", "1");
        schemathesis.env("SCHEMATHESIS_HOOKS", test_program("schemathesis_hooks.py"));
        schemathesis.env("TOKEN", &daemon.token).env("WORK", format!("{} a", text(&plan["id"])));
        schemathesis.args(["--config-file", &test_program("schemathesis.toml"), "run", selection, "clear_old_work"]);
        let ran = Ran::of(schemathesis.arg(format!("{}/openapi.json", daemon.url)).spawn().unwrap());
        println!("{}", ran.stdout);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        assert!(!ran.stdout.contains("GET /api/work/{id}"), "it warns of a route that never found the work");
    }
}
