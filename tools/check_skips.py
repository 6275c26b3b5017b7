"""Fails if a test was skipped where it could have run. It reads the suites' JUnit files."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# The only reasons to skip: what nothing that CI installs could mend.
EXCUSES = (
    "outside data is absent",
    "the kernel refuses",
    "the file system has no unnamed files",
)

# GoogleTest prints the reason, and then the test's name. One CTest entry may run many tests.
GTEST_SKIP = re.compile(
    r"^\[ RUN      \] (\S+)\n((?:(?!^\[ RUN      \]).)*?)^\[  SKIPPED \] \1\b",
    re.MULTILINE | re.DOTALL,
)


def skips_in(report: ElementTree.Element) -> Iterator[tuple[str, str]]:
    """Each test that did not run, and the reason that it gave."""
    for case in report.iter("testcase"):
        output = case.findtext("system-out", "")
        if inner := GTEST_SKIP.findall(output):
            yield from ((name, text.rpartition("Skipped\n")[2].strip()) for name, text in inner)
        elif (skipped := case.find("skipped")) is not None:
            yield case.get("name", ""), output.strip() or skipped.get("message", "")
        elif case.get("status") == "disabled":
            yield case.get("name", ""), "it is disabled"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    is_clean = True
    for path in parser.parse_args().reports:
        report = ElementTree.parse(path).getroot()
        if next(report.iter("testcase"), None) is None:
            print(f"{path}: no test ran")
            is_clean = False
        for name, reason in skips_in(report):
            is_excused = reason.startswith(EXCUSES)
            print(f"{path}: {name} {'cannot run here' if is_excused else 'MUST RUN'}: {reason}")
            is_clean &= is_excused
    return 0 if is_clean else 1


if __name__ == "__main__":
    sys.exit(main())
