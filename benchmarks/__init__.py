"""`python -m benchmarks [WORD...]` runs every measure, or those whose name has one of the words."""
