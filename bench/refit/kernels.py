"""Fits each GPU's kernel figures to measured products and attention."""

import csv
import zlib
from pathlib import Path

import numpy as np

from refit.model import Array, Model, fit, named
from refit.presets import fitted_to, used_by

DTYPES = {"bfloat16": 0, "fp8": 1, "nvfp4": 3}
Rows = list[list[float]]  # A kernel's shape, and then its seconds.


def read(path: Path, gpu: str) -> list[dict[str, str]]:
    with path.open() as file:
        return [row for row in csv.DictReader(file, delimiter="\t") if row["gpu"] == gpu]


def numbers(row: dict[str, str], *keys: str) -> list[float]:
    return [*(int(row[key]) for key in keys), float(row["time_us"]) * 1e-6]


def measured(folder: Path, gpu: str) -> dict[str, Rows]:
    """The kernels that training could run. Narrow types are used only for large products."""
    products = [
        [DTYPES[row["gemm_dtype"]], *numbers(row, "m", "n", "k")]
        for row in read(folder / "gemm.tsv", gpu)
        if row["gemm_dtype"] in DTYPES
        and (row["gemm_dtype"] == "bfloat16" or min(int(row[key]) for key in "mnk") >= 2048)
    ]
    attention = [
        numbers(row, "batch_size", "isl", "num_heads", "num_key_value_heads", "head_dim")
        for row in read(folder / "attention.tsv", gpu)
        if row["attn_dtype"] == "bfloat16" and int(row["head_dim"]) <= 256
    ]
    experts = [
        numbers(
            row, "num_tokens", "hidden_size", "inter_size", "topk", "num_experts", "moe_ep_size"
        )
        for row in read(folder / "moe.tsv", gpu)
        if (row["moe_dtype"], row["distribution"]) == ("bfloat16", "balanced")
        and "nongated" not in row["kernel_source"]
        and int(row["num_tokens"]) >= 4096
    ]
    return {"products": products, "attention": attention, "experts": experts}


def refit_gpu(model: Model, folder: Path, gpu: str) -> str:
    """Returns a row of the table of errors on the kernels that were kept aside."""
    figures = [figure for figure in fitted_to("kernels") if figure.preset == gpu]
    used = used_by(figures, gpu, None)
    parts: list[dict[str, Rows]] = [{}, {}]
    for kind, rows in measured(folder, gpu).items():
        for row in rows:
            is_aside = kind == "experts" or zlib.crc32(str(row[:-1]).encode()) % 3 == 0
            parts[is_aside].setdefault(kind, []).append(row)
    seen, aside = parts

    def errors(values: Array, kind: str, rows: Rows) -> Array:
        times = model.ask(kind, gpu=gpu, figures=named(figures, values, used), rows=rows)
        return np.array(np.log(times) - np.log([row[-1] for row in rows]))

    values = fit(
        figures,
        lambda tried: np.concatenate([errors(tried, *part) for part in seen.items()]),
        np.array([figure.read() for figure in figures]),
    )
    for figure, value in zip(figures, values, strict=True):
        figure.write(value)
    cells = [
        f"{np.abs(np.expm1(errors(values, kind, aside[kind]))).mean():.0%}" if kind in aside else ""
        for kind in ("products", "attention", "experts")
    ]
    return f"| `{gpu}` | {' | '.join(cells)} |"


def refit(folder: Path) -> None:
    model = Model()
    print("| GPU | Products | Attention | Experts |\n|---|--:|--:|--:|")
    for gpu in sorted({figure.preset for figure in fitted_to("kernels")}):
        print(refit_gpu(model, folder, gpu), flush=True)
