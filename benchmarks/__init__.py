"""Timings. Run `python -m benchmarks.api` and `python -m benchmarks.commands` on an idle machine."""
