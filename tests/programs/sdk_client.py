"""Calls every tool with the official SDK, and holds each result, errors too, to its schema."""

import asyncio
import os
import sys

import jsonschema
from mcp import Client, StdioServerParameters


async def exercise(client):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    unused = set(tools)

    async def call(name, fails=False, **arguments):
        result = await client.call_tool(name, arguments)
        assert result.is_error == fails, result
        jsonschema.Draft202012Validator.check_schema(tools[name].input_schema)
        jsonschema.validate(result.structured_content, tools[name].output_schema)
        unused.discard(name)
        return result.structured_content

    async def finished(work, fails=False):
        return await call("wait_task", fails, id=work["id"], timeout_ms=120_000)

    task = await finished(await call("dispatch_task", prompt="Write a", check="test -e a"))
    assert task["status"] == "completed" and task["check"]["passed"]
    for part in ["outcome", "diff", "log", "check_log"]:
        await call("read_task", id=task["id"], part=part)
    await call("land_task", id=task["id"])

    hung = await call("dispatch_task", prompt="Hang")
    await call("steer_task", id=hung["id"], text="Hurry.")
    await call("cancel_task", id=hung["id"])
    assert (await finished(hung, fails=True))["status"] == "cancelled"

    plan = "task = [{name = 'a', run = 'touch b'}, {name = 'b', prompt = 'b', check = 'false'}]"
    await call("run_plan", plan=plan, dry_run=True)
    failed = (await finished(await call("run_plan", plan=plan), fails=True))["tasks"][0]
    assert failed["status"] == "check_failed"
    assert (await finished(await call("correct_plan", action="reject", id=failed["id"])))["status"] == "completed"
    await call("dispatch_task", fails=True, prompt="")
    await call("list_tasks")
    await call("engine_status")

    await call("ast_search", pattern="old($A)")
    await call("ast_replace", pattern="old($A)", rewrite="new($A)", dry_run=True)
    await call("apply_patch", patch="*** Rename File: m.py -> n.py", dry_run=True)

    coworker = await finished(await call("qwen_coworker", prompt="Write a"))
    for action in ["status", "list", "stats", "cancel", "cancel_all"]:
        await call("qwen_task", action=action, task_id=coworker["id"])
    await call("qwen_server", action="status")
    assert not unused, unused


async def main(brant, url):
    stdio = StdioServerParameters(command=brant, args=["mcp", "--toolset=core,edit,anser"], env=dict(os.environ))
    for name, server in [("stdio", stdio), ("http", url)]:
        for mode in ["legacy", "auto"]:
            async with Client(server, mode=mode) as client:
                await exercise(client)
                print(name, client.protocol_version)


asyncio.run(main(*sys.argv[1:]))
