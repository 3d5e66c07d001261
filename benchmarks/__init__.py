"""Benchmarks of the installed product. Run each from the repository's root: python -m benchmarks.NAME"""
