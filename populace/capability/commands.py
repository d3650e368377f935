"""For a capability's `commands.py`."""

from entities.interface.commands import *
