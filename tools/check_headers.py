"""Checks that each header compiles alone, which a unity build never shows.

A compiler run for each header would parse the standard library hundreds of times. Here one run of
Clang makes each header a submodule. A submodule is parsed once, and sees only what it includes.
Modules are a little stricter than the language, so a header that fails is then compiled by itself.
"""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

COMPILER = ["clang++-19", "-std=c++20", "-x", "c++", "-w"]
ISOLATION = [
    "-fmodules",
    "-fno-implicit-modules",
    "-fno-implicit-module-maps",
    "-fmodule-name=headers",
    "-Xclang=-fmodules-local-submodule-visibility",
]
# Slow headers from outside are submodules too. Any other is parsed each time that it is included.
SLOW_INCLUDE = re.compile(
    r"#include <(?!cassert>)(\w+|(?:fmt|gmock|gtest|nlohmann|pybind11)/[\w.]+)>"
)


def search_path(flags: Sequence[str]) -> list[Path]:
    """The folders in which the compiler looks for <header>."""
    command = [*COMPILER, *flags, "-E", "-v", "/dev/null"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    listing = log.partition("<...> search starts here:")[2].partition("End of search list")[0]
    return [Path(line.strip()) for line in listing.strip().splitlines()]


def module_map(headers: Sequence[Path], folders: Sequence[Path]) -> str:
    names = sorted({name for path in headers for name in SLOW_INCLUDE.findall(path.read_text())})
    slow = []
    for name in names:
        slow += [folder / name for folder in folders if (folder / name).is_file()][:1]
    submodules = (
        f'  module m{index} {{ header "{path.resolve()}" export * }}\n'
        for index, path in enumerate([*slow, *headers])
    )
    return "module headers {\n" + "".join(submodules) + "}\n"


def errors_of(*arguments: str) -> str:
    run = subprocess.run([*COMPILER, *arguments], capture_output=True, text=True)
    return "" if run.returncode == 0 else run.stderr or f"{arguments[-1]}: the compiler died\n"


def suspects(headers: Sequence[Path], flags: Sequence[str]) -> Sequence[Path]:
    with tempfile.TemporaryDirectory() as folder:
        listing = Path(folder, "module.modulemap")
        listing.write_text(module_map(headers, search_path(flags)))
        output = ["-c", "-Xclang=-emit-module", "-o", f"{folder}/headers.pcm"]
        errors = errors_of(*flags, *ISOLATION, *output, "-ferror-limit=0", str(listing))
    if not errors:
        return []
    named = [path for path in headers if re.search(rf"^{re.escape(str(path))}:", errors, re.M)]
    return named or headers


def header_errors(headers: Sequence[Path], flags: Sequence[str]) -> str:
    """What the compiler says of the headers that do not compile alone, or "" if all do."""
    return "".join(
        errors_of(*flags, "-fsyntax-only", str(path)) for path in suspects(headers, flags)
    )
