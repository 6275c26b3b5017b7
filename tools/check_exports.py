#!/usr/bin/env python3
"""Holds `sennit plan layout --export` to the options of Megatron-LM and torchtitan.

It reads their sources from git repositories, and runs none of their code.
"""

import argparse
import ast
import json
import shlex
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SCENARIO = """
fabric = { gpus = 256, radix = 64, link_rate = "400Gbps" }
node = { gpu = "b200" }
job = [{ kind = "training", sequence = 4096, global_batch = 256 }]
"""

# Between them, these jobs need every option that an export can hold.
JOBS = {
    "megatron": [
        "model=llama3.1-70b tp=2 cp=2 pp=4 interleave=2 dtype=fp8 software=nemo recompute=full",
        "model=llama3.1-8b cp=2 context_exchange=all-to-all sharding=full shard_replicas=2",
        "model=gpt3-175b dtype=fp16 gradient_dtype=fp32 recompute=full recompute_layers=1",
        "model=llama3.1-8b cp=2 overlap.context=false dtype=nvfp4 software=nemo",
        "model=deepseek-v3 ep=8 dtype=mxfp8 recompute=selective "
        'recompute_modules=["norms","attention","projections","mlp"]',
        "model=mixtral-8x7b ep=8 dispatch=all-to-all recompute=selective recompute_modules=experts",
        "model=qwen3-30b-a3b ep=8 overlap.expert=true",
    ],
    "torchtitan": [
        "model=llama3.1-70b tp=2 cp=2 pp=4 schedule=1f1b dtype=fp8 recompute=selective",
        "model=llama3.1-8b shard_replicas=2 dtype=mxfp8 recompute=full",
        "model=deepseek-v3 ep=8 pp=8 schedule=zb-v dtype=fp8 dispatch=deepep",
        "model=qwen3-30b-a3b ep=8 dtype=mxfp8",
    ],
}

# By option: the values that it may have, or None for any.
Options = dict[str, set[Any] | None]


def parse(repository: Path, revision: str, path: str) -> ast.Module:
    command = ["git", "-C", str(repository), "show", f"{revision}:{path}"]
    return ast.parse(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def constants(node: ast.AST) -> list[Any]:
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]


def fields_of(node: ast.ClassDef) -> Iterator[tuple[str, ast.AnnAssign]]:
    for item in node.body:
        if isinstance(item, ast.AnnAssign) and isinstance(item.target, ast.Name):
            yield item.target.id, item


def classes_of(module: ast.Module) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}


def literals_of(field: ast.AnnAssign) -> set[Any] | None:
    return set(constants(field.annotation)) if "Literal" in ast.unparse(field.annotation) else None


def megatron_options(repository: Path, revision: str) -> Options:
    """Those that are added by name, and those made from its dataclasses' fields."""
    options: Options = {}
    excluded: list[Any] = []
    for node in ast.walk(parse(repository, revision, "megatron/training/arguments.py")):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "exclude":
            excluded += constants(node.value)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".add_argument"):
            choices = [constants(word.value) for word in node.keywords if word.arg == "choices"]
            for name in (name for argument in node.args for name in constants(argument)):
                options[name] = set(map(str, choices[0])) if choices and choices[0] else None
    for path in (
        "core/model_parallel_config.py",
        "core/transformer/transformer_config.py",
        "training/config/common_config.py",
        "training/config/training_config.py",
    ):
        for title, node in classes_of(parse(repository, revision, f"megatron/{path}")).items():
            for name, field in fields_of(node) if title != "MLATransformerConfig" else ():
                given = constants(field.value) if field.value else []
                names = [word for word in given if str(word).startswith("--")]
                is_on = any(word is True for word in given)  # Its option then turns it off.
                if name not in excluded and not is_on:
                    for option in names or ["--" + name.replace("_", "-")]:
                        options.setdefault(option, literals_of(field))
    # Only the field's documentation lists these.
    config = parse(repository, revision, "megatron/core/transformer/transformer_config.py")
    listing = next(text for text in constants(config) if "submodules to recompute" in str(text))
    options["--recompute-modules"] = set(listing.split('"')[1::2])
    return options


def torchtitan_options(repository: Path, revision: str) -> Options:
    classes = classes_of(parse(repository, revision, "torchtitan/config/job_config.py"))

    def walk(title: str, prefix: str) -> Iterator[tuple[str, set[Any] | None]]:
        for name, field in fields_of(classes[title]):
            if (kind := ast.unparse(field.annotation)) in classes:
                yield from walk(kind, f"{prefix}{name}.")
            else:
                yield prefix + name, literals_of(field)

    return dict(walk("JobConfig", ""))


def megatron_settings(text: str) -> Iterator[tuple[str, list[Any]]]:
    for line in text.split("\\\n"):
        name, *values = shlex.split(line)
        yield name, values


def torchtitan_settings(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from torchtitan_settings(value, f"{prefix}{name}.")
        else:
            yield prefix + name, [value]


def export(program: Path, framework: str, job: str) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        file.write(SCENARIO)
        file.flush()
        command = [str(program), "plan", "layout", file.name, "--export", framework, "--runs", "1"]
        command += [f"--set=job.0.{setting}" for setting in job.split()]
        run = subprocess.run([*command, "--json", "-"], capture_output=True, text=True)
    if run.returncode != 0:
        sys.exit(f"{job}: {run.stderr or json.loads(run.stdout)['conclusion']}")
    return str(json.loads(run.stdout)["layouts"][0]["export"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("megatron", type=Path, help="a clone of NVIDIA/Megatron-LM")
    parser.add_argument("torchtitan", type=Path, help="a clone of pytorch/torchtitan")
    parser.add_argument("--megatron-revision", default="d98e8a64")
    parser.add_argument("--torchtitan-revision", default="v0.2.2")
    given = parser.parse_args()
    offered = {
        "megatron": megatron_options(given.megatron, given.megatron_revision),
        "torchtitan": torchtitan_options(given.torchtitan, given.torchtitan_revision),
    }
    problems = set()
    for framework, options in offered.items():
        seen = set()
        for job in JOBS[framework]:
            text = export(given.program, framework, job)
            is_toml = framework == "torchtitan"
            settings = (
                torchtitan_settings(tomllib.loads(text)) if is_toml else megatron_settings(text)
            )
            for name, values in settings:
                seen.add(name)
                if name not in options:
                    problems.add(f"{framework} has no {name}")
                elif (allowed := options[name]) is not None and not allowed.issuperset(values):
                    problems.add(f"{framework}'s {name} does not take {values}")
        print(f"{framework}: {len(seen)} options checked, of its {len(options)}")
    print("\n".join(sorted(problems)) or "all are offered")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
