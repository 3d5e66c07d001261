"""Reads text files and workbooks as people save them."""
