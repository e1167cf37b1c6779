"""Where torch runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from fxsim.engine.base.errors import ConfigError
from fxsim.strategies.learning.extra import rl_extra

with rl_extra():
    import torch


def check_device(name: str) -> None:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (present := torch.cuda.device_count()):
        raise ConfigError(
            f"device is '{name}', but torch {torch.__version__} finds {present} CUDA devices. "
            "Set device = 'cpu'."
        )


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """On a busy machine, torch's default of a thread a core makes small networks many times slower."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
