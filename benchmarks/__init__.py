"""Benchmarks, run from the repository root as `python -m benchmarks.NAME`. docs/benchmarks.md gives the method."""
