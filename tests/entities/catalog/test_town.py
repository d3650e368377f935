from pathlib import Path

import configs
from entities.base.secrets import Secrets
from entities.catalog.check import check
from entities.catalog.files import load


def test_the_town_is_a_thousand_that_share_hosts_and_is_no_part_of_the_first_examples():
    town = check(load([configs.folder() / "town"], Path.cwd()), Secrets({}))
    assert len(town.entities) == 1000 and not town.warnings
    assert {entity.own_actor for entity in town.entities.values()} == {None}
    examples = check(load([configs.folder()], Path.cwd()), Secrets({})).entities
    assert {id: "runtime.isolation" in entity.own_actor for id, entity in examples.items()} == dict.fromkeys(
        ("ada", "scout", "smith"), True
    )
