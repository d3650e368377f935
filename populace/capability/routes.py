"""For a capability's `routes.py`."""

from entities.interface.routes import *
