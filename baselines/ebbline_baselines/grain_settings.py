"""The name under which the application imports the settings for each length of period."""

from ebbline_baselines.parameters import GRAIN_SETTINGS

PROFILES = GRAIN_SETTINGS
