from tests.support.desktops import bus, desk, mac, screen, shown, window  # noqa: F401
