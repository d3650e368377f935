import pytest

from entities.base.errors import ConfigError
from entities.services.vault import Vault


def test_a_value_opens_only_with_its_key_and_for_its_purpose():
    vault, value = Vault("key"), {"token": "hunter2 \0 \ud800"}
    sealed = vault.seal(value, "mcp/a")
    assert sealed.isascii()
    assert "hunter2" not in sealed
    assert sealed != vault.seal(value, "mcp/a")
    assert Vault("key").open(sealed, "mcp/a") == value
    for opener, text, purpose in [
        (Vault("other"), sealed, "mcp/a"),
        (vault, sealed, "mcp/b"),
        (vault, sealed[:-8], "mcp/a"),
        (vault, "", "mcp/a"),
    ]:
        with pytest.raises(ConfigError, match="POPULACE_SECRET_KEY"):
            opener.open(text, purpose)
