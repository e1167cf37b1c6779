"""The switch for the checked mode, in which the engine's own compiled code checks every index."""

import os

CHECKED = os.environ.get("FXSIM_CHECKED", "") not in ("", "0")
