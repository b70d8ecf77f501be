"""Print pip constraints that pin what users install to the oldest versions allowed."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["plot"] + extras["garch"] + extras["progress"]:
    print(requirement.replace(">=", "=="))
print("pyparsing<3.2")  # later ones make that matplotlib warn on import
