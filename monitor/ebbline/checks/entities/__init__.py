"""Finds the records that describe the same entity. Only `linking` imports Splink, which an extra installs."""
