"""Runs a plan through the client that openapi-python-client generates: URL TOKEN PLAN."""

import sys

from brant_client import AuthenticatedClient, models
from brant_client.api.default import fork_task, land_work, list_work, show_diff, show_work, start_work, wait_for_work

url, token, plan = sys.argv[1:]
client = AuthenticatedClient(url, token)

accepted = start_work.sync(client=client, body=models.Submission(plan=plan))
assert isinstance(accepted, models.AcceptedPlanOutcome), accepted
outcome = wait_for_work.sync(accepted.id, client=client)
assert isinstance(outcome, models.PlanOutcome) and outcome.status == models.Status.COMPLETED, outcome
assert outcome.check.passed and outcome.tasks[0].usage.turns == 2
assert "+++ b/a" in show_diff.sync(outcome.id, client=client)
assert [row.id for row in list_work.sync(client=client, status=models.Status.COMPLETED).work] == [outcome.id]

forked = fork_task.sync(outcome.tasks[0].id, client=client, body=models.Fork(turn=1))
lone = start_work.sync(client=client, body=models.Submission(task=models.Task(run="touch b")))
assert [wait_for_work.sync(task.id, client=client).files_changed for task in (forked, lone)] == [["a"], ["b"]]

assert show_work.sync("nothing", client=client).error.code == "not_found"
assert land_work.sync(outcome.id, client=client, body=models.Land()).files_changed == ["a"]
