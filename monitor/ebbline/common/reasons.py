"""Joined into `errors`. This file goes once its importers are rewritten."""

from ebbline.common.errors import ReasonCode as ReasonCode
