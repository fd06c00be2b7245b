"""The example data, which are simulated."""

import random
from pathlib import Path

_N_SAMPLES = 1000
_N_CAUSAL = 60

SIMULATIONS = [
    line.split()
    for line in (
        f"simulate genotypes --samples {_N_SAMPLES} --variants 1000 --effect 1.6 --out example",
        "simulate matrix --vectors 1000 --fields 100 --planted 12 --out example_genes",
        "simulate imbalanced --rows 5000 --positives 100 --out example_variants",
    )
]
FILES = (
    *("example.bed", "example.bim", "example.fam"),
    *("example_traits.csv", "example_genes.h5", "example_variants.h5"),
)


def write_traits(folder: Path) -> None:
    """Add a table of the simulated status, and of a polygenic yield that some lines lack."""
    draw = random.Random(1)
    row_bytes = _N_SAMPLES // 4
    calls = (folder / "example.bed").read_bytes()[3:]
    effects = {variant: draw.gauss(0, 1) for variant in draw.sample(range(1000), _N_CAUSAL)}
    lines = ["IID,disease,yield"]
    for sample, line in enumerate((folder / "example.fam").read_text().splitlines()):
        _, name, *_, status = line.split()
        genetic = 0.0
        for variant, effect in effects.items():
            code = calls[variant * row_bytes + sample // 4] >> 2 * (sample % 4) & 3
            genetic += effect * code.bit_count()  # which is the copies of A2
        value = f"{100 + genetic + draw.gauss(0, 4):.1f}" if sample % 10 else "NA"
        lines.append(f"{name},{'case' if status == '2' else 'control'},{value}")
    (folder / "example_traits.csv").write_text("\n".join([*lines, ""]))
