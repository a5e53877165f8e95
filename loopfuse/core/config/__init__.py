"""Reads the config file, checks it, and answers what is in force for one message."""

from loopfuse.core.config.accounts import AccountConfig
from loopfuse.core.config.config import Config, read_config
from loopfuse.core.config.explain import Explained
from loopfuse.core.config.problems import ConfigError

__all__ = ["AccountConfig", "Config", "ConfigError", "Explained", "read_config"]
