"""From what a user types to a command's config: typed defaults, a preset, an experiment, the command line."""

from hkr.config.composing import compose as compose
from hkr.config.composing import compose_with_origins as compose_with_origins
from hkr.config.describing import describe_keys as describe_keys
from hkr.config.describing import describe_values as describe_values
