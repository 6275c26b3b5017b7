"""Tests the installed program with the example plug-ins, in the folder that installed.sh made."""

import json
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

SOURCE = Path(sys.argv.pop())
PLUGINS = [str(path) for path in Path("plugins").glob("*.so")]
FABRIC = {"gpus": 16, "radix": 8, "link_rate": "100Gbps"}
INCAST = {"kind": "incast", "senders": 8, "size": "2MB"}

# Loading it leaves a file behind, so a test can tell whether its code ran.
TELLTALE = """#include <cstdio>
#include <sennit/plugin.hpp>
[[gnu::constructor]] static void tell() { std::fclose(std::fopen("ran", "w")); }
SENNIT_PLUGIN(registry) { (void)registry; }
"""


def sennit(*words):
    return subprocess.run(["installed/bin/sennit", *words], capture_output=True, text=True)


def write(name, **scenario):
    Path(name).write_text(json.dumps({"fabric": FABRIC, "job": [INCAST], **scenario}))
    return name


def run(*flags, **scenario):
    path = write("s.json", **{"plugins": PLUGINS, **scenario})
    return sennit("run", path, "--allow-plugins", "--json", "-", *flags)


def build(name, source, *flags, headers="installed/include"):
    Path("source.cpp").write_text(source)
    command = ["c++", "-std=c++20", "-shared", "-fPIC", "-I", headers, *flags]
    subprocess.run([*command, "source.cpp", "-o", name], check=True)
    return name


class PluginTest(unittest.TestCase):
    def result(self, *flags, **scenario):
        outcome = run(*flags, **scenario)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return json.loads(outcome.stdout)

    def assert_refused(self, outcome, *phrases):
        self.assertEqual(outcome.returncode, 2, outcome.stderr)
        for phrase in phrases:
            self.assertIn(phrase, outcome.stderr)


class Examples(PluginTest):
    def test_each_is_short_and_the_manual_quotes_them_truly(self):
        sources = [path.read_text() for path in Path("examples/plugins").glob("*.cpp")]
        self.assertEqual([len(source.splitlines()) < 100 for source in sources], [True] * 3)
        lines = {line.strip() for source in sources for line in source.splitlines()}
        quotes = re.findall(r"```cpp\n(.*?)```", (SOURCE / "docs/plugins.md").read_text(), re.S)
        self.assertEqual({line.strip() for line in "".join(quotes).splitlines()} - lines, set())

    def test_the_controller_fills_an_incasts_link_under_both_transports(self):
        payload_time = 8 * 2e6 * 8 / 100e9
        for kind in ("mrc", "roce"):
            result = self.result(transport={"kind": kind, "cc": "dctcp"})
            self.assertEqual(result["scenario"]["transport"]["dctcp_gain"], 1 / 16)
            self.assertTrue(payload_time < result["time_s"] < 1.25 * payload_time, result["time_s"])

    def test_the_controller_trims_less_than_no_control(self):
        dctcp, none = (self.result(transport={"cc": cc})["network"] for cc in ("dctcp", "none"))
        self.assertLess(dctcp["trims"], none["trims"] / 2)

    def test_the_balancer_outlives_a_dead_spine_alike_on_any_number_of_threads(self):
        scenario = {
            "transport": {"balancer": "plb"},
            "job": [{"kind": "permutation", "size": "2MB"}],
            "fault": [{"kind": "down", "target": "plane0/spine1", "at": "20us"}],
        }
        one, two = (self.result("--threads", count, **scenario) for count in "12")
        self.assertEqual(one["jobs"][0]["flows"]["completed"], 16)
        self.assertEqual(one["digest"], two["digest"])

    def test_the_algorithm_sends_what_its_radix_says_on_both_engines(self):
        job = {"kind": "collective", "algorithm": "recursive-multiplying", "size": "4KiB"}
        for engine in ("packet", "flow"):
            for radix, steps in ((2, 4), (4, 2), (16, 1)):
                result = self.result(engine=engine, job=[{**job, "radix": radix}])
                self.assertEqual(result["jobs"][0]["flows"]["count"], 16 * (radix - 1) * steps)

    def test_flows_do_not_answer_for_a_component_with_no_fluid_model(self):
        for key, name in (("cc", "dctcp"), ("balancer", "plb")):
            self.assert_refused(run(engine="flow", transport={key: name}), "only packets", key)

    def test_their_keys_are_checked_and_are_in_the_schema(self):
        self.assert_refused(run(transport={"cc": "dctcp", "dctcp_gain": 2}), "from 0 to 1")
        schema = json.loads(sennit("schema", "--plugin", "plugins/libdctcp.so").stdout)
        keys = schema["properties"]["transport"]["properties"]
        self.assertEqual(keys["dctcp_gain"]["default"], 1 / 16)

    def test_a_stored_result_runs_again(self):
        first = self.result(transport={"cc": "dctcp", "dctcp_gain": 0.5})
        Path("result.json").write_text(json.dumps(first))
        self.assert_refused(sennit("run", "result.json"), "--allow-plugins")
        again = sennit("run", "result.json", "--allow-plugins", "--json", "-")
        self.assertEqual(json.loads(again.stdout)["digest"], first["digest"])


class Loading(PluginTest):
    def test_no_command_runs_a_files_plugin_without_consent(self):
        sites = {"distance": "1km"}
        write("named.json", plugins=[build("libtelltale.so", TELLTALE)] * 2, sites=sites)
        outer = write("outer.json", include="named.json")
        for command in (
            ["run", outer],
            ["run", outer, "--set", "plugins.0=plugins/libplb.so"],
            ["fabric", outer],
            ["goodput", outer],
            ["plan", "dci", outer],
            ["compare", outer, "--vary", "seed=1,2"],
            ["sweep", outer, "--vary", "seed=1,2", "--out", "swept"],
        ):
            self.assert_refused(sennit(*command), "--allow-plugins")
            self.assertFalse(Path("ran").exists(), command)
            sennit(*command, "--allow-plugins")
            Path("ran").unlink()
        self.assertEqual(sennit("run", outer, "--set", "plugins=libtelltale.so").returncode, 0)
        Path("ran").unlink()

    def test_one_for_another_version_or_standard_library_is_refused_by_name(self):
        header = Path(shutil.copytree("installed/include", "later"), "sennit/plugin.hpp")
        header.write_text(re.sub(r"version = \d+", "version = 999", header.read_text()))
        later = build("liblater.so", TELLTALE.replace('"ran"', '"/dev/null"'), headers="later")
        self.assert_refused(run(plugins=[later]), later, "version 999", "rebuild")
        debug = build("libdebug.so", Path("source.cpp").read_text(), "-D_GLIBCXX_DEBUG")
        self.assert_refused(run(plugins=[debug]), debug, "standard library")

    def test_what_is_no_plugin_is_refused_by_name(self):
        self.assert_refused(run(plugins=[build("libempty.so", "")]), "libempty.so is no Sennit")
        self.assert_refused(run(plugins=["dctcp.toml"]), "dctcp.toml cannot be loaded")
        self.assert_refused(run(plugins=["libabsent.so"]), "libabsent.so cannot be loaded")

    def test_two_cannot_share_a_name(self):
        twin = shutil.copy("plugins/libdctcp.so", "libtwin.so")
        self.assert_refused(run(plugins=[*PLUGINS, twin]), twin, 'controller named "dctcp"')

    def test_a_wrong_algorithm_is_refused_before_it_is_simulated(self):
        source = Path("examples/plugins/recursive_multiplying.cpp").read_text()
        wrong = build("libwrong.so", source.replace("Action::kReduce", "Action::kCopy"))
        job = {"kind": "collective", "algorithm": "recursive-multiplying", "size": "4KiB"}
        self.assert_refused(run(plugins=[wrong], job=[job]), "recursive-multiplying")


unittest.main()
