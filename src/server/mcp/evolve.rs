//! The `evolve` toolset.

use serde_json::json;

use super::call::Call;
use super::schemas::*;
use super::tool::{Hints, Reply, Tool};
use crate::model::{Code, OrFail, Result};
use crate::server::Submission;

pub fn tools() -> Vec<Tool> {
    vec![Tool {
        name: "evolve_metric".into(),
        description: "Improve one measured figure, such as speed or size, unattended. Local workers try changes in sandboxed copies, generation by generation. \
            brant measures each against the best so far, and keeps only gains beyond the noise. Use it when a command already prints the figure. \
            The result is a new git branch, with `baseline` and `best`. It writes .evo/lineage.json in `cwd`; other files change only with `apply`. \
            It takes long: run the returned wait_command in a shell."
            .into(),
        hints: Hints::DISPATCHES,
        input: parameters([
            ("goal", text("What to improve, and where.", 100_000)),
            ("test_command", text("Prints the metric, at the repository's root. The files that it names can't be changed.", 10_000)),
            ("metric", text("The figure's name in that output, as in `name: 12.5` or a JSON line.", 200)),
            ("metric_regex?", text("Finds the figure in place of its name: group 1 of the last match.", 1000)),
            ("lower_is_better?", flag("For a time or a size.")),
            ("check?", text("The tests, which every candidate must pass.", 10_000)),
            ("generations?", integer("The most rounds. Default: 5.", 1, 100)),
            ("population?", integer("Workers in each round. Default: 3.", 1, 20)),
            ("target?", json!({"type": "number", "description": "Stop once the figure is this good.", "minimum": -1e300, "maximum": 1e300})),
            ("budget_secs?", integer("Start no round after this long.", 1, 604_800)),
            ("protect?", texts("More globs that no candidate may change, such as the benchmark's data.", 100)),
            ("unprotect?", texts("Files that the commands name and that may be changed all the same.", 100)),
            ("cwd?", cwd()),
            ("apply?", flag("Also put the winner into the working files, uncommitted.")),
        ]),
        output: outcome(json!({})),
        run: |call| Box::pin(evolve_metric(call)),
    }]
}

async fn evolve_metric(call: Call) -> Result<Reply> {
    let mut fields = call.arguments.as_object().cloned().unwrap_or_default();
    fields.retain(|name, _| name != "cwd" && name != "apply");
    let evolve = serde_json::from_value(fields.into()).or_fail(Code::InvalidInput, "the arguments")?;
    call.run(Submission {
        cwd: Some(call.dir()?),
        evolve: Some(evolve),
        apply: call.get("apply")?,
        ..Submission::default()
    })
    .await
}
