"""The real runs in `reference/`."""

from pathlib import Path

from warpmeter.record import read_run

REFERENCE = Path(__file__).parents[2] / "reference"
ON_GPU = read_run(REFERENCE / "nvidia-h100-80gb-hbm3")
ON_CPU = read_run(REFERENCE / "amd-epyc-zen5")
