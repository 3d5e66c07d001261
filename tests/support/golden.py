"""Compares wording with a file under `golden/`, so that rewording changes a few files and no assertion."""

import os
from pathlib import Path


def is_writing():
    return os.environ.get("EBBLINE_TEST_GOLDEN") == "write"


def assert_golden(test_file, name, text):
    """With EBBLINE_TEST_GOLDEN=write, the file is written first. Read the diff before committing it."""
    path = Path(test_file).with_name("golden") / f"{name}.txt"
    text = text.rstrip("\n") + "\n"
    if is_writing():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
