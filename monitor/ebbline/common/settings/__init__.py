"""The kinds of value that a config holds, and the settings that say where a dataset's rows are."""
