"""For a capability's `routes.py`. It stands apart, so that no Entity imports a web server."""

from entities.api.access import readable, speaker
from entities.api.routing import Answer, Call, Name, Shape, route
