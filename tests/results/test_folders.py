import hashlib
import itertools
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from support import bars, closes, near, script

import fxsim
from fxsim.results.replacing import claimed
from fxsim.results.result import TABLES


def test_a_run_folder_holds_what_a_run_in_memory_does(project):
    kept, out = fxsim.run(project / "book.toml"), project / "out"
    fxsim.run(project / "book.toml", out=out)
    assert fxsim.load(out).summary == kept.summary
    for name in TABLES:
        assert pl.read_parquet(out / f"{name}.parquet").equals(getattr(kept, name))
    manifest, config = (json.loads((out / name).read_text()) for name in ("manifest.json", "config.json"))
    assert manifest["format_version"] == 1
    assert hashlib.sha256((project / "prices.csv").read_bytes()).hexdigest() in str(manifest["data_hashes"])
    assert config["sleeves"] == [{"use": "buy_hold", "rebalance": "change", "name": "buy_hold"}]


def test_earlier_results_are_replaced_only_when_asked_and_other_files_never(project):
    book, out = project / "book.toml", project / "out"
    fxsim.run(book, out=out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(fxsim.ConfigError, match="earlier results"):
        fxsim.run(book, out=out)
    assert fxsim.run(book, {"account.cash": 4}, out=out, overwrite=True).summary["final_equity"] == near(5)
    assert (out / "notes.txt").read_text() == "mine"
    with pytest.raises(fxsim.ConfigError, match="other files"):
        fxsim.run(book, out=project, overwrite=True)


def test_a_failed_run_leaves_earlier_results_and_no_litter(project):
    out = project / "out"
    fxsim.run(project / "book.toml", out=out)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    for folder in (out, project / "new"):
        with pytest.raises(fxsim.PluginError):
            fxsim.backtest(closes(A=[1, 2]), script(1.0, float("nan")), out=folder, overwrite=True)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before
    assert not (project / "new").exists()


def test_a_folder_from_a_newer_release_is_refused(project):
    out = project / "out"
    fxsim.run(project / "book.toml", out=out)
    (out / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(fxsim.DataError, match="newer fxsim"):
        fxsim.load(out)


def test_a_result_never_reads_the_tables_of_a_later_run(project):
    first = fxsim.run(project / "book.toml", out=project / "out")
    fxsim.run(project / "book.toml", {"account.cash": 4}, out=project / "out", overwrite=True)
    with pytest.raises(fxsim.DataError, match="another run"):
        first.equity  # noqa: B018


def test_a_users_file_is_kept_though_new_results_have_one_of_its_name(project):
    book, out = project / "book.toml", project / "out"
    fxsim.sweep(book, {"account.cash": [1, 2]}, out=out, workers=1)
    (out / "prices.parquet").write_text("mine")
    with pytest.raises(fxsim.ConfigError, match=r"prices\.parquet"):
        fxsim.run(book, out=out, overwrite=True)
    assert (out / "prices.parquet").read_text() == "mine"
    assert fxsim.load(out).trials.height == 2


@pytest.mark.parametrize(
    ("name", "kind"),
    [("run-1", "Result"), ("sweep-1", "Sweep"), ("study-1", "Study"), ("model-1.safetensors", "Model")],
)
def test_load_opens_whatever_a_command_wrote(name, kind):
    assert isinstance(fxsim.load(Path(__file__).parents[1] / "stored" / name), getattr(fxsim, kind))


@pytest.mark.parametrize("moves", [0, 3, 25])
def test_ctrl_c_while_results_are_swapped_leaves_the_new_ones_whole(tmp_path, monkeypatch, moves):
    config, replace, count = (
        fxsim.configure(bars(1, 1, 2), "buy_hold", cash=1),
        Path.replace,
        itertools.count(),
    )
    fxsim.run(config, out=tmp_path)

    def interrupted(source, target):
        replace(source, target)
        if next(count) == moves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fxsim.run(config, {"account.cash": 5}, out=tmp_path, overwrite=True)
    assert fxsim.load(tmp_path).equity["equity"][-1] == fxsim.load(tmp_path).summary["final_equity"] == 10


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


WRITERS = {
    "backtest": lambda book, **out: fxsim.run(book, **out),
    "sweep": lambda book, **out: fxsim.sweep(book, {"account.cash": [1, 2]}, workers=1, **out),
    "paper": lambda book, **out: fxsim.paper(book, **out),
}


@pytest.mark.parametrize("first", WRITERS)
def test_a_second_command_on_a_folder_is_refused(project, first):
    book, out, tried = project / "book.toml", project / "out", []

    def intrude(*told):
        for write in WRITERS.values() if not tried else ():
            with pytest.raises(fxsim.ConfigError, match="Another fxsim command is writing"):
                write(book, out=out, overwrite=True)
            tried.append(write)

    meanwhile = {"progress": intrude} if first == "sweep" else {"subscribe": {fxsim.events.Fill: intrude}}
    found = WRITERS[first](book, out=out, **meanwhile)
    assert len(tried) == 3
    assert fxsim.load(out).summary == found.summary


@pytest.mark.parametrize("second", WRITERS)
@pytest.mark.parametrize("first", WRITERS)
def test_a_kill_at_any_move_of_a_replacement_loses_no_earlier_results(project, monkeypatch, first, second):
    book, out, replace, kills = project / "book.toml", project / "out", Path.replace, []
    WRITERS[first](book, out=out)
    (out / "notes.txt").write_text("mine")
    before = contents(out)

    def replace_and_copy(source, target):
        replace(source, target)
        if not kills or not (kills[-1] / ".discarded").exists():  # until the earlier results are given up
            kills.append(shutil.copytree(out, project / f"killed-{len(kills)}"))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_copy)
        WRITERS[second](book, out=out, overwrite=True)
    *undone, done = kills
    assert (done / ".discarded").exists()
    for killed in undone:
        with claimed(killed):  # as the next command does
            pass
        assert {
            name: data for name, data in contents(killed).items() if ".replacing-" not in str(name)
        } == before
    assert (out / "notes.txt").read_text() == "mine"


def test_a_paper_session_keeps_a_users_file_that_has_a_name_of_its_own(project):
    book, out = project / "book.toml", project / "out"
    WRITERS["sweep"](book, out=out)
    (out / "prices.parquet").write_text("mine")
    before = contents(out)
    with pytest.raises(fxsim.ConfigError, match=r"prices\.parquet"):
        fxsim.paper(book, out=out, overwrite=True)
    assert contents(out) == before
