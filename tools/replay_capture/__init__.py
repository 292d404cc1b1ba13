"""Judging the machine of an `nvidia-smi -q -x` dump. `docs/mock-driver.md` says how."""
