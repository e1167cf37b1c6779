"""`fxsim init`."""

import shlex
import shutil
from pathlib import Path

import click

from fxsim.cli.terminal import say
from fxsim.data_samples import SAMPLES
from fxsim.engine.base.errors import ConfigError

FILES = {"book.toml": "starter/book.toml", "trend.py": "starter/trend.py", "prices.csv": "ecb_rates.csv"}


@click.command("init", short_help="Start a project with a config and a plugin to edit.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
def command(folder: Path) -> None:
    """Write a working config, a sleeve and sample prices into DIR."""
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise ConfigError(f"{folder.resolve()} already has {', '.join(taken)}. Give another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in FILES.items():
        shutil.copyfile(SAMPLES / source, folder / name)
    config = shlex.quote((folder / "book.toml").as_posix())
    say(f"Wrote {', '.join(FILES)}. Run the book with:\n\n  fxsim backtest {config}")
