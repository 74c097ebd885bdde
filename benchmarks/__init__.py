"""The benchmarks behind the docs' figures, with baselines. Run `python -m benchmarks --help`."""
