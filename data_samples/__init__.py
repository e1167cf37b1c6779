"""Small redistributable data and the example configs."""

from pathlib import Path

from fxsim.engine.base.errors import ConfigError, suggestion

SAMPLES = Path(__file__).parent
LIVE = "live"  # the one example that needs a network


def _paths(live: bool) -> dict[str, Path]:
    paths = {path.stem: path for path in sorted(SAMPLES.glob("*.toml"))}
    return paths | {LIVE: SAMPLES / LIVE / "book.toml"} if live else paths


def examples(live: bool = False) -> dict[str, str]:
    """Each example's name, with the comment on its first line."""
    texts = {name: path.read_text(encoding="utf-8") for name, path in _paths(live).items()}
    return {name: text.partition("\n")[0].removeprefix("# ") for name, text in texts.items()}


def example_path(name: str) -> Path:
    if name not in (paths := _paths(live=True)):
        raise ConfigError(f"There is no example '{name}'. {suggestion(name, paths)}")
    return paths[name]
