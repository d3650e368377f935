"""What a capability is written with. See docs/internals/capabilities.md."""

from entities.interface import *
