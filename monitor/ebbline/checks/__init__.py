"""The types of check, and the parts that they are built from. To add a type, start at `base.py`."""
