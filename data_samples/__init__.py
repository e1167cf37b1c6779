"""Small redistributable data and the example configs."""

from pathlib import Path

from fxsim.engine.base.errors import ConfigError, suggestion

SAMPLES = Path(__file__).parent


def examples() -> dict[str, str]:
    """Each example's name, with the comment on its first line."""
    paths = sorted(SAMPLES.glob("*.toml"))
    return {
        path.stem: path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ") for path in paths
    }


def example_path(name: str) -> Path:
    if name not in examples():
        raise ConfigError(f"There is no example '{name}'. {suggestion(name, examples())}")
    return SAMPLES / f"{name}.toml"
