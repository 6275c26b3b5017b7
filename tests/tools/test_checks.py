"""Each of CI's own checks must pass what is good and catch what is bad."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from check_headers import header_errors
from check_javascript import PAGE, javascript_errors

TOOLS = Path(__file__).resolve().parents[2] / "tools"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return [folder / name for name in files]


BASE = "#pragma once\n#include <vector>\n#define LIMIT 4\nstruct Base { std::vector<int> all; };\n"


@pytest.mark.parametrize(
    "body",
    [
        "inline Base base;",
        "inline std::vector<int> numbers;",
        "inline int limit = LIMIT;",
        "template <class T> int count(T) { return Base().all.size(); }",
    ],
)
def test_a_header_may_not_lean_on_one_that_came_before_it(tmp_path, body):
    def errors_with(include):
        headers = write(tmp_path, {"a.h": BASE, "b.h": f"#pragma once\n{include}\n{body}\n"})
        return header_errors(headers, [f"-I{tmp_path}"])

    assert errors_with('#include "a.h"') == ""
    assert "b.h:3" in errors_with("")


def test_a_header_may_not_include_what_is_off_its_path(tmp_path):
    public, _ = write(tmp_path, {"include/api.h": '#include "inner.h"\n', "src/inner.h": BASE})
    assert "'inner.h' file not found" in header_errors([public], [f"-I{tmp_path}/include"])


def script_errors(folder, files):
    write(folder, files)
    return javascript_errors(Path(os.environ["BIOME"]), folder, list(files))


def test_a_new_script_shares_names_with_the_page_whose_old_scripts_are_exempt(tmp_path):
    files = {
        PAGE / "units.js": "var x = 1 == nowhere;\nfunction show() {}\nplot();\n",
        PAGE / "plot.js": "function plot(of) {\n  new Chart(document.body, show(of?.a ?? 1));\n}\n",
    }
    assert script_errors(tmp_path, files) == ""


@pytest.mark.parametrize("name", [PAGE / "new.js", Path("elsewhere/units.js")])
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("shwo(1);", "noUndeclaredVariables"),
        ("function forgotten() {}", "noUnusedVariables"),
        ("console.log(document.title == 1);", "noDoubleEquals"),
        ("function (", "parse"),
    ],
)
def test_a_bad_new_script_is_caught(tmp_path, name, text, complaint):
    assert complaint in script_errors(tmp_path, {name: text})


def check_skips(report):
    words = [sys.executable, TOOLS / "check_skips.py", report]
    return subprocess.run(words, capture_output=True, text=True)


GTESTS = """#include <gtest/gtest.h>
TEST(Case, Runs) {}
TEST(Case, LacksData) { GTEST_SKIP() << "outside data is absent"; }
TEST(Case, LacksTool) { GTEST_SKIP() << "there is no tshark"; }
TEST(Case, GivesNoReason) { GTEST_SKIP(); }
TEST(Case, DISABLED_Forgotten) {}
"""
PROJECT = """cmake_minimum_required(VERSION 3.25)
project(skips CXX)
enable_testing()
include(GoogleTest)
add_executable(cases cases.cpp)
target_link_libraries(cases gtest_main gtest)
gtest_discover_tests(cases)
add_test(NAME together COMMAND cases --gtest_filter=*Lacks*)
add_test(NAME script COMMAND sh -c "echo there is no MPI; exit 77")
set_tests_properties(script PROPERTIES SKIP_RETURN_CODE 77)
"""


def test_only_an_excused_skip_passes_under_ctest(tmp_path):
    write(tmp_path, {"cases.cpp": GTESTS, "CMakeLists.txt": PROJECT})
    subprocess.run(["cmake", "-G", "Ninja", "."], cwd=tmp_path, check=True)
    subprocess.run(["ninja"], cwd=tmp_path, check=True)
    for tests, complaint in {
        "Runs|LacksData": None,
        "LacksTool": "Case.LacksTool MUST RUN: there is no tshark",
        "GivesNoReason": "Case.GivesNoReason MUST RUN",
        "Forgotten": "MUST RUN: it is disabled",
        "together": "Case.LacksTool MUST RUN",
        "script": "script MUST RUN: there is no MPI",
        "nothing": "no test ran",
    }.items():
        subprocess.run(["ctest", "-R", tests, "--output-junit", "out.xml"], cwd=tmp_path)
        verdict = check_skips(tmp_path / "out.xml")
        assert verdict.returncode == (1 if complaint else 0), tests
        assert (complaint or "Case.LacksData cannot run here") in verdict.stdout


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("pass", 0),
        ("pytest.skip('outside data is absent')", 0),
        ("pytest.skip('needs CMake')", 1),
        ("pytest.importorskip('no_such_module')", 1),
    ],
)
def test_only_an_excused_skip_passes_under_pytest(tmp_path, line, status):
    write(tmp_path, {"test_it.py": f"import pytest\ndef test_it():\n    {line}\n"})
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=out.xml"], cwd=tmp_path, check=True)
    assert check_skips(tmp_path / "out.xml").returncode == status
