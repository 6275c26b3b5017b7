"""Reads and rewrites the figures in presets/. A comment on its line says what each is fitted to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import tomlkit

ROOT = Path(__file__).resolve().parents[2]
UNITS = {"": 1, "us": 1e-6, "MB": 1e6, "GB/s": 1e9}
# For each folder: its files' table, and the key that names the preset that each starts from.
TABLES = {"gpus": ("node", "gpu"), "software": ("software", "stack")}


def names_in(folder: str) -> list[str]:
    return sorted(path.stem for path in (ROOT / "presets" / folder).glob("*.toml"))


def path_of(folder: str, name: str) -> Path:
    return ROOT / "presets" / folder / f"{name}.toml"


@cache
def document_of(folder: str, name: str) -> Any:
    """It keeps its comments as its figures change. Only save() writes them."""
    return tomlkit.parse(path_of(folder, name).read_text())


def save() -> None:
    """Leaves unchanged files alone, since a change makes the programs build again."""
    for folder in TABLES:
        for name in names_in(folder):
            path = path_of(folder, name)
            if (text := tomlkit.dumps(document_of(folder, name))) != path.read_text():
                path.write_text(text)


def table_of(folder: str, name: str) -> Any:
    return document_of(folder, name)[TABLES[folder][0]]


def lineage(folder: str, name: str) -> list[str]:
    """Returns a preset, the one that it starts from, and so on."""
    base = str(table_of(folder, name)[TABLES[folder][1]])
    return [name] if base == name else [name, *lineage(folder, base)]


def merged(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: merged(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in top.items()
    }


def settings_of(folder: str, name: str) -> dict[str, Any]:
    """Returns a preset's table with all that it inherits."""
    settings: dict[str, Any] = {}
    for each in reversed(lineage(folder, name)):
        settings = merged(settings, table_of(folder, each).unwrap())
    return settings


def items_in(table: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in table.items():
        if isinstance(item, dict):
            yield from items_in(item, f"{prefix}{key}.")
        else:
            yield prefix + key, item


@dataclass(frozen=True)
class Figure:
    folder: str
    preset: str
    path: str  # Its dotted key in the preset's table.

    @property
    def key(self) -> str:
        """What bench/figures.cpp calls it."""
        return self.path.removeprefix("kernels.")

    def place(self) -> tuple[Any, str]:
        *parts, last = self.path.split(".")
        table = table_of(self.folder, self.preset)
        for part in parts:
            table = table[part]
        return table, last

    def number_and_unit(self) -> tuple[float, str]:
        table, key = self.place()
        found = re.fullmatch(r"([\d.e+-]+)(.*)", str(table[key]))
        assert found is not None
        return float(found[1]), found[2]

    def read(self) -> float:
        """Returns it in seconds, bytes or bytes a second, if it has a unit."""
        number, unit = self.number_and_unit()
        return number * UNITS[unit]

    def write(self, value: float, digits: int = 3) -> None:
        table, key = self.place()
        unit = self.number_and_unit()[1]
        text = f"{float(f'{value / UNITS[unit]:.{digits}g}'):g}"
        table[key] = text + unit if unit else tomlkit.value(text)


def fitted_to(measurements: str) -> list[Figure]:
    return [
        Figure(folder, name, path)
        for folder in TABLES
        for name in names_in(folder)
        for path, item in items_in(table_of(folder, name))
        if hasattr(item, "trivia") and item.trivia.comment.startswith(f"# Fitted to {measurements}")
    ]


@cache
def owner(folder: str, name: str, path: str) -> str | None:
    """Returns the preset from which `name` has a figure: itself, or one that it starts from."""
    owners = (
        each for each in lineage(folder, name) if path in dict(items_in(table_of(folder, each)))
    )
    return next(owners, None)


def used_by(figures: list[Figure], gpu: str, stack: str | None) -> list[int]:
    """Returns the indices of the figures that hold for a GPU and a stack."""
    names = {"gpus": gpu, "software": stack}
    return [
        index
        for index, figure in enumerate(figures)
        if (name := names[figure.folder])
        and owner(figure.folder, name, figure.path) == figure.preset
    ]


def write_range(stack: str, kind: str, low: float, high: float) -> None:
    table_of("software", stack)["error"][kind] = tomlkit.value(f"[{low:.2f}, {high:.2f}]")
