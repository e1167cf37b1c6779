"""`fxsim train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fxsim.cli.options import config_options, json_option, load_config, print_json, report_option
from fxsim.cli.progress import progress_bar

if TYPE_CHECKING:
    from fxsim.strategies.learning.models.model import Model


@click.command("train", short_help="Train a config's learned plugin.")
@config_options
@click.option(
    "--out", metavar="MODEL", required=True, type=click.Path(path_type=Path), help="The model's file."
)
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
@click.option("--seeds", default=1, metavar="N", help="Train this many seeds together, into the one file.")
@json_option
@report_option
def command(out: Path, overwrite: bool, seeds: int, as_json: bool, **source: Any) -> None:
    """Train the config's dqn or ppo plugin between its start and end. Run it again to resume.

    \b
      fxsim train book.toml --end 2020-12-31 --out model.safetensors
      fxsim backtest book.toml --start 2021-01-01 --set policies.dqn.model=model.safetensors
    """
    from fxsim.training.train import train

    config = load_config(**source)
    with progress_bar("Training") as progress:
        model = train(config, out=out, overwrite=overwrite, seeds=seeds, progress=progress)
    if as_json:
        card = model.card.model_dump(mode="json", exclude={"details"})
        print_json({"model": out, **card, "settings": model.card.details["settings"], "seeds": model.kept})
    else:
        _print_model(model, out)


def _print_model(model: "Model", out: Path) -> None:
    from fxsim.cli.summary import PrintableConsole, table_of
    from fxsim.reporting.text import Column, day_of, number, percent, seed_rows, whole

    card = model.card
    console = PrintableConsole()
    end = day_of(card.train_end)
    period = f"{day_of(card.train_start)} to {end}"
    console.print(f"{card.algorithm.upper()} for {card.action}, trained on {period}\n", style="bold")
    columns = [
        Column("seed", "Seed"),
        Column("step", "Steps", whole),
        Column("kept_at", "Kept at", whole),
        Column("reward", "Training reward", lambda reward: number(reward, 4)),
        Column("validation", "Validation reward", lambda reward: number(reward, 4)),
        Column("disagreement", "Disagreement", percent),
    ]
    console.print(table_of(columns, seed_rows(model)))
    console.print(f"\nSaved {out}. Give it to the plugin as `model`, and trade after {end}.")
