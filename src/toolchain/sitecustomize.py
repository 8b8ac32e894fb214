"""Has an environment in which the project is installed import it from the worktree."""

import json
import os
import sys
from importlib.machinery import PathFinder


def redirect() -> None:
    with open(os.path.join(os.path.dirname(__file__), "redirect.json"), encoding="utf-8") as file:
        tree, checkout, wanted = json.load(file)
    sites = {os.path.realpath(site) for site in wanted["sites"]}
    places = [place for place, folder in enumerate(sys.path) if os.path.realpath(folder) in sites]
    if not places:
        return
    roots = [os.path.normpath(os.path.join(tree, root)) for root in wanted["roots"]]
    sys.path[places[0] : places[0]] = roots
    if tree != checkout:
        sys.path[:] = [folder for folder in sys.path if not (folder + os.sep).startswith(checkout + os.sep)]
    for name in wanted["modules"]:
        if PathFinder.find_spec(name, roots) is None:
            sys.modules[name] = None  # type: ignore[assignment]  # This is how Python marks a module as absent.


redirect()
