import resource
from contextlib import suppress


def allow_many_sockets() -> None:
    """The usual limit of 1,024 open files is less than a crowd's connections."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower limit than it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
