from zipfile import ZipFile

import pytest

from entities.base.errors import TooLarge
from entities.capabilities.archive import format


def test_entries_are_counted_before_they_are_listed(tmp_path, monkeypatch):
    with ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for name in "abc":
            archive.writestr(name, b"PK\1\2" * 9)
    monkeypatch.setattr(format, "MAX_ENTRIES", 3)
    with format.opened(path) as archive:
        assert len(archive.read("a")) == 36
    monkeypatch.setattr(format, "MAX_ENTRIES", 2)
    monkeypatch.setattr("zipfile.ZipInfo", None)
    with pytest.raises(TooLarge, match="at most 2 files"), format.opened(path):
        pass
