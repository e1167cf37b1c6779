"""Chooses the frames, each given for one symbol, that can be read together."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.readers.frames import open_frame
from fxsim.feeds.readers.roles import price_layout
from fxsim.feeds.readers.stacked import PlainFrame, StackedFrames, plain_frame

# A source takes about a millisecond to open, and a stack is a copy. So only many short frames gain.
FEWEST_FRAMES = 16
MOST_ROWS = 50_000


def with_frames_stacked(specs: Sequence[DataSpec]) -> list[DataSpec]:
    """The spec to read for each of these. Frames that would all be read in the same way share one."""
    named = [spec.symbol for spec in specs if spec.symbol]
    if len(named) < FEWEST_FRAMES or len(set(named)) < len(named):
        return list(specs)
    groups: dict[Hashable, dict[int, PlainFrame]] = defaultdict(dict)
    for k, spec in enumerate(specs):
        is_short = hasattr(spec.path, "shape") and spec.path.shape[0] <= MOST_ROWS
        if is_short and spec.symbol and not spec.symbols and (frame := plain_frame(spec.path)):
            settings = {key: getattr(spec, key) for key in spec.model_fields_set - {"path", "symbol"}}
            groups[frame.kind, repr(sorted(settings.items()))][k] = frame
    chosen = list(specs)
    for group in groups.values():
        longest = max(group.values(), key=lambda frame: len(frame.stamps))
        members = [k for k, frame in group.items() if frame.place_in(longest) is not None]
        if len(members) >= FEWEST_FRAMES and _has_one_bar_a_row(longest, spec := specs[members[0]]):
            stack = StackedFrames({str(specs[k].symbol): group[k] for k in members}, longest)
            shared = spec.model_copy(update={"path": stack, "symbol": None})
            for k in members:
                chosen[k] = shared
    return chosen


def _has_one_bar_a_row(frame: PlainFrame, spec: DataSpec) -> bool:
    """Whether the frame has closes, and its first column is all that tells one row from another."""
    layout = price_layout(open_frame(frame.frame), spec)
    others = layout.clock, layout.key, layout.identity, *layout.where
    return layout.time == 0 and "close" in layout.values and all(at is None for at in others)
