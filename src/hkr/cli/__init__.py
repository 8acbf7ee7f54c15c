"""The `hkr` command: one thin module for each subcommand."""
