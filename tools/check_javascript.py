"""Lints JavaScript with Biome."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

# The scripts here are joined into one, after Chart.js, and so share their top-level names.
PAGE = Path("src/report/page")
# These were written before there was a linter. No name is ever added here.
EXEMPT = {
    PAGE / name
    for name in (
        "charts.js",
        "compare.js",
        "elements.js",
        "fabric.js",
        "gantt.js",
        "goodput.js",
        "heat.js",
        "plans.js",
        "run.js",
        "scenario.js",
        "start.js",
        "sweep.js",
        "units.js",
    )
}
RULES = {
    "recommended": True,
    "correctness": {"noUndeclaredVariables": "error"},
    "suspicious": {"noVar": "error"},
}


def top_level_names(text: str) -> set[str]:
    return set(re.findall(r"^(?:async )?(?:function|class|const|let) (\w+)", text, re.MULTILINE))


def lint(biome: Path, name: Path, text: str, known_names: set[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"linter": {"rules": RULES}, "javascript": {"globals": sorted(known_names)}}
        Path(folder, "biome.json").write_text(json.dumps(settings))
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
        command = [str(biome), "lint", "--error-on-warnings", "--colors=off", str(name)]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return "" if run.returncode == 0 else f"{name}:\n{run.stdout}{run.stderr}"


def javascript_errors(biome: Path, root: Path, names: Sequence[Path]) -> str:
    """What Biome says of the scripts that it objects to, or "". `names` lead from `root`."""
    texts = {name: (root / name).read_text() for name in names}
    errors = ""
    for name in sorted(texts.keys() - EXEMPT):
        text, known_names = texts[name], set()
        if name.parent == PAGE:
            others = "\n".join(texts[it] for it in names if it.parent == PAGE and it != name)
            known_names = {"Chart", *top_level_names(others)}
            # Biome sees one file, so it is told which of its names the other scripts use.
            used = top_level_names(text) & set(re.findall(r"\w+", others))
            text += f"\nexport {{{', '.join(sorted(used))}}};\n" if used else ""
        errors += lint(biome, name, text, known_names)
    return errors
