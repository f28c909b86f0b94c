"""Speed against other toolkits: `python -m benchmarks --help`."""
