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
    from fxsim.cli.summary import PrintableConsole, table
    from fxsim.reporting.text import day_of, number, percent

    card = model.card
    console = PrintableConsole()
    period = f"{day_of(card.train_start)} to {day_of(card.train_end)}"
    console.print(f"{card.algorithm.upper()} for {card.action}, trained on {period}\n", style="bold")
    last = {row.seed: row for row in model.log}
    rows = [
        (
            str(kept["seed"]),
            f"{last[kept['seed']].step:,}",
            f"{kept['step']:,}",
            number(last[kept["seed"]].reward, 4),
            number(kept["validation"], 4),
            percent(last[kept["seed"]].disagreement),
        )
        for kept in model.kept
    ]
    headings = "Seed", "Steps", "Kept at", "Training reward", "Validation reward", "Disagreement"
    console.print(table(rows, headings))
    console.print(
        f"\nSaved {out}. Give it to the plugin as `model`, and trade after {day_of(card.train_end)}."
    )
