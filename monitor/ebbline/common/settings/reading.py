"""Joined into `dataset_spec`. This file goes once its importers are rewritten."""

from ebbline.common.settings.dataset_spec import ReadOptions as ReadOptions
