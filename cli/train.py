"""`fxsim train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fxsim.cli.options import config_options, json_option, load_config, print_json, report_option
from fxsim.cli.progress import progress_bar

if TYPE_CHECKING:
    from fxsim.strategies.learning.models.model import Model


@click.command("train", short_help="Train a config's learners.")
@config_options
@click.option(
    "--out",
    metavar="MODEL",
    required=True,
    type=click.Path(path_type=Path),
    help="The model's file, or a folder for several.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
@click.option("--seeds", default=1, metavar="N", help="Train this many seeds together, into the one file.")
@json_option
@report_option
def command(out: Path, overwrite: bool, seeds: int, as_json: bool, **source: Any) -> None:
    """Train the config's dqn and ppo plugins between its start and end. Run it again to resume.

    \b
      fxsim train book.toml --end 2020-12-31 --out model.safetensors
      fxsim backtest book.toml --start 2021-01-01 --set policies.dqn.model=model.safetensors
    """
    from fxsim.training.train import model_paths, train
    from fxsim.training.trainer import keys_to_train

    config = load_config(**source)
    paths = model_paths(keys_to_train(config), out)
    if len(paths) > 1 and click.get_current_context().params["report"] is not None:
        raise click.UsageError("--report shows one model. Leave it out, and run `fxsim report` on each file.")
    with progress_bar("Training") as progress:
        trained = train(config, out=out, overwrite=overwrite, seeds=seeds, progress=progress)
    models = dict(zip(paths, trained.values() if len(paths) > 1 else [trained], strict=True))
    if as_json:
        facts = {key: _facts(model, paths[key]) for key, model in models.items()}
        print_json(facts if len(facts) > 1 else next(iter(facts.values())))
        return
    for key, model in models.items():
        _print_model(model, paths[key], key)


def _facts(model: "Model", path: Path) -> dict[str, Any]:
    card = model.card.model_dump(mode="json", exclude={"details"})
    return {"model": path, **card, "settings": model.card.details["settings"], "seeds": model.kept}


def _print_model(model: "Model", out: Path, key: str) -> None:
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
    console.print(f"\nSaved {out}. Give it as {key}.model, and trade after {end}.\n")
