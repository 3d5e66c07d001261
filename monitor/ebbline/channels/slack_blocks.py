"""Joined into `slack`. This file goes once its importers are rewritten."""

from ebbline.channels.slack import BUTTONS as BUTTONS
