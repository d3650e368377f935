"""Folders of YAML files, as users write them."""

from textwrap import dedent

import pytest

from entities.base.errors import ConfigError
from entities.base.secrets import Secrets
from entities.catalog.check import check
from entities.catalog.files import load

SKILL = "---\nname: notes\ndescription: Writes release notes.\n---\nStart with what changed.\n"


class Folder:
    def __init__(self, root):
        self.root = root
        root.mkdir(exist_ok=True)

    def write(self, files):
        """Text is dedented, bytes are written as they are, and None deletes."""
        for name, content in files.items():
            file = self.root / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(
                    content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode()
                )
        return self

    def bundle(self, *names):
        return load([self.root / name for name in names or ["."]], self.root)

    def check(self, files, **environ):
        return check(self.write(files).bundle(), Secrets(environ))

    def ada(self, text):
        """The resolved declaration of a file that holds this text."""
        return self.check({"ada.yaml": text}).entities["ada"].declaration()

    def error(self, files):
        with pytest.raises(ConfigError) as raised:
            self.check(files)
        return str(raised.value)
