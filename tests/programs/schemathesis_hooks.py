"""Keeps generated requests to the test's own repository and settings, and points most of them at real work."""

import os

import schemathesis

REAL = {"id": os.environ["WORK"].split(), "name": ["hello"]}


@schemathesis.hook
def before_load_schema(_context, description):
    for schema in description["components"]["schemas"].values():
        for name in ("cwd", "env", "extensions"):
            schema.get("properties", {}).pop(name, None)
    for methods in description["paths"].values():
        for operation in methods.values():
            operation["parameters"] = [given for given in operation["parameters"] if given["name"] != "cwd"]
            for given in operation["parameters"]:
                if given["in"] == "path":
                    given["schema"] = {"type": "string", "enum": [*REAL[given["name"]], "nothing"]}
