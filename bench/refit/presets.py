"""Reads and rewrites the figures in presets/. A comment on its line says what each is fitted to."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
UNITS = {"us": 1e-6, "MB": 1e6}
# For each folder: the table that holds its figures, and the key that names the file it starts from.
TABLES = {"gpus": (("node", "kernels"), "gpu"), "software": (("software",), "stack")}


def path_of(folder: str, name: str) -> Path:
    return ROOT / "presets" / folder / f"{name}.toml"


@dataclass(frozen=True)
class Figure:
    folder: str
    preset: str
    key: str

    def find(self) -> re.Match[str]:
        pattern = rf'^{re.escape(self.key)} = "?([\d.e+-]+)(us|MB)?"?  # Fitted to '
        found = re.search(pattern, path_of(self.folder, self.preset).read_text(), re.MULTILINE)
        assert found is not None
        return found

    def read(self) -> float:
        number, unit = self.find().groups()
        return float(number) * UNITS.get(unit, 1)

    def write(self, value: float) -> None:
        found = self.find()
        number = f"{float(f'{value / UNITS.get(found[2], 1):.3g}'):g}"
        text = found.string[: found.start(1)] + number + found.string[found.end(1) :]
        path_of(self.folder, self.preset).write_text(text)


def fitted_to(measurements: str) -> list[Figure]:
    pattern = re.compile(rf"^([\w.]+) = .*  # Fitted to {measurements}\b", re.MULTILINE)
    return [
        Figure(path.parent.name, path.stem, key)
        for path in sorted(ROOT.glob("presets/*/*.toml"))
        for key in pattern.findall(path.read_text())
    ]


@cache
def owner(folder: str, name: str, key: str) -> str | None:
    """Returns the preset from which `name` has a figure: itself, or one that it starts from."""
    tables, base_key = TABLES[folder]
    document = tomllib.loads(path_of(folder, name).read_text())
    value: Any = document
    for part in (*tables, *key.split(".")):
        value = value.get(part, {})
    if value != {}:
        return name
    base = document[tables[0]][base_key]
    return None if base == name else owner(folder, base, key)


def used_by(figures: list[Figure], gpu: str, stack: str | None) -> list[int]:
    """Returns the indices of the figures that hold for a GPU and a stack."""
    names = {"gpus": gpu, "software": stack}
    return [
        index
        for index, figure in enumerate(figures)
        if (name := names[figure.folder])
        and owner(figure.folder, name, figure.key) == figure.preset
    ]


def write_range(stack: str, kind: str, low: float, high: float) -> None:
    path = path_of("software", stack)
    line = f"{kind} = [{low:.2f}, {high:.2f}]"
    path.write_text(re.sub(rf"^{kind} = \[.*\]", line, path.read_text(), flags=re.MULTILINE))
