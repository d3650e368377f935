"""What a capability is written with. See docs/capabilities.md."""

from entities.interface import *
