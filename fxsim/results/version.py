"""The installed release. Finding it takes some milliseconds, so import this where it is used."""

from importlib.metadata import version

__version__ = version("fxsim-engine")
