"""The entry point: finds the command, composes its config, and turns a fault into one line."""

import argparse
import ast
import errno
import importlib
import logging
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hkr import config
from hkr.cli.console import spell_out_missing_characters
from hkr.errors import InputError, did_you_mean
from hkr.schema import parse

COMMANDS = ("train", "certify", "audit", "attack", "explain", "export", "distance")

# These refuse a path that the user gave. Other errors, such as a full disk, are the machine's.
_UNUSABLE_PATH = {
    *(errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.ELOOP),
    *(errno.EACCES, errno.EPERM, errno.EROFS),
}


class _Terminated(BaseException):
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    spell_out_missing_characters()
    log, handler = logging.getLogger("hkr"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except BrokenPipeError:
        return 1  # A reader such as `head` has seen enough.
    except (InputError, OSError) as error:
        print(f"hkr: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1 if isinstance(error, OSError) and error.errno not in _UNUSABLE_PATH else 2
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("allocate memory|out of memory", str(error)):
            raise  # torch tells its own shortage of memory by the words alone
        print("hkr: out of memory. Try a smaller batch, or fewer samples.", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, _Terminated, SystemExit) as stop:
        # Lightning turns both signals into SystemExit, and SIGTERM into one with the status 0.
        print("hkr: stopped before the end. A training run continues with resume=true.", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)


def _terminate(*_: Any) -> None:
    raise _Terminated


def _dispatch(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(_overview())
        return 0
    name, *rest = arguments
    if name not in COMMANDS:
        hint = did_you_mean(name, COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
        raise InputError(f"unknown command '{name}'.{hint}")
    options = _Parser().parse_intermixed_args(rest)
    config_name = "config" if name == "train" else name
    if options.help:
        print(f"{_description(name)}\n\n{config.describe_keys(config_name, options.config_dir)}")
    elif options.multirun and name != "train":
        raise InputError("only `hkr train` takes --multirun.")
    elif options.multirun:
        importlib.import_module("hkr.cli.train").run_sweep(options.overrides, options.config_dir)
    elif options.cfg:
        print(
            config.describe_values(
                config.compose_with_origins(config_name, options.overrides, options.config_dir)
            )
        )
    else:
        values = config.compose(config_name, options.overrides, options.config_dir)
        command = importlib.import_module(f"hkr.cli.{name}")
        return command.run(parse(command.Config, values)) or 0
    return 0


class _Parser(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("overrides", nargs="*")
        self.add_argument("-h", "--help", action="store_true")
        self.add_argument("-m", "--multirun", action="store_true")
        self.add_argument("-c", "--cfg", choices=["job"])
        self.add_argument("-cd", "--config-dir", type=lambda path: Path(path).expanduser().absolute())

    def error(self, message: str) -> Any:
        raise InputError(f"{message}. Settings are written as key=value.")


def _description(name: str) -> str:
    # Read from the source, since importing a command would import torch.
    return (
        ast.get_docstring(ast.parse(Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8"))) or ""
    )


def _overview() -> str:
    commands = "\n".join(f"  {name:<10}{_description(name).splitlines()[0]}" for name in COMMANDS)
    more = "`hkr COMMAND --help` shows its keys and an example."
    return f"Usage: hkr COMMAND [key=value ...]\n\n{commands}\n\n{more}"
