import pytest

from entities.base.errors import ConfigError, NotFound, NotOperator, Outdated
from entities.catalog import grants
from entities.catalog.granting import covers
from tests.support.folders import SKILL

OPERATOR = {"role": "operator", "person": "op"}
PLAYER = {"role": "player", "person": "pat"}


@pytest.fixture
async def village(applying, register):
    await applying({
        "default.yaml": """
            players: {grantable: [current_time, "mcp:open"]}
            mcp_servers: {open: {url: "https://h"}, closed: {url: "https://h"}}
        """,
        "skills/notes/SKILL.md": SKILL,
        "templates/t.yaml": "mcp_servers: {own: {command: x}}",
        "ada.yaml": "extends: t\ngrants: [current_time, sandbox]\ntools: {search_web: {enabled: false}}",
        "others.yaml": """
            {id: bob, grants: [shell, "mcp:open/a"]}
            ---
            {id: cy, grants: [files, "mcp:open", "mcp:open/b"]}
        """,
    })  # fmt: skip
    await register("mine", owner="pat")
    await register("theirs", owner="sam")


def offered(options):
    return [option.grant for option in options]


@pytest.mark.on_both_stores
async def test_each_role_sees_what_it_may_grant(village, store):
    seen = await store.read(grants.view, "ada", **OPERATOR)
    assert (seen.grants, seen.locked) == (["current_time", "mcp:own", "sandbox"], [])
    builtin = {option.grant: option for option in seen.available.builtin}
    assert "run_command" in builtin["sandbox"].tools and not builtin["search_web"].enabled
    assert builtin.keys().isdisjoint(["always", "mcp", "skill"])
    assert len(seen.available.mcp_servers) == 5

    seen = await store.read(grants.view, "ada", **PLAYER)
    assert seen.locked == ["mcp:own", "sandbox"]
    assert offered(seen.available.builtin) == ["current_time"]
    assert offered(seen.available.mcp_servers) == ["mcp:mine", "mcp:open"]
    assert offered(seen.available.skills) == ["skill:notes"]

    with pytest.raises(NotOperator):
        await store.read(grants.view, "ada", role="guest", person="g")
    with pytest.raises(NotFound):
        await store.read(grants.view, "nobody", **OPERATOR)


@pytest.mark.on_both_stores
async def test_locked_grants_survive_a_players_save(village, store):
    wanted = ["mcp:mine", "mcp:open/a", "sandbox", "skill:notes", "skill:notes"]
    saved = await store.write(grants.replace, "ada", wanted, **PLAYER)
    assert saved.grants == ["mcp:mine", "mcp:open/a", "mcp:own", "sandbox", "skill:notes"]
    assert (await store.write(grants.replace, "ada", [], **PLAYER)).grants == ["mcp:own", "sandbox"]
    assert (await store.write(grants.replace, "ada", [], **OPERATOR)).grants == []


@pytest.mark.on_both_stores
async def test_a_refused_save_changes_nothing(village, store, register):
    await register("own", owner="pat")  # the name of a server in Ada's own template
    await store.write(grants.replace, "ada", ["current_time"], **OPERATOR)
    for grant in ["shell", "sandbox", "mcp:closed", "mcp:theirs/a", "mcp:their", "mcp:own"]:
        with pytest.raises(NotOperator):
            await store.write(grants.replace, "ada", ["skill:notes", grant], **PLAYER)
    for grant in ["nothing", "skill:gone", "mcp:mine/\0", "mcp:mine/" + "x" * 300, ""]:
        for who in (OPERATOR, PLAYER):
            with pytest.raises(ConfigError):
                await store.write(grants.replace, "ada", [grant], **who)
    assert await store.read(grants.granted, "ada") == ["current_time"]


@pytest.mark.on_both_stores
async def test_a_stale_tag_is_refused(village, store):
    first = (await store.read(grants.view, "ada", **OPERATOR)).etag
    second = (await store.write(grants.replace, "ada", ["shell"], **OPERATOR, if_match=first)).etag
    with pytest.raises(Outdated):
        await store.write(grants.replace, "ada", ["code"], **OPERATOR, if_match=first)
    for tag in (f"{first}, W/{second}", "*"):
        assert (await store.write(grants.replace, "ada", ["shell"], **OPERATOR, if_match=tag)).etag == second


@pytest.mark.on_both_stores
async def test_who_can_use_this(village, store):
    async def who(grant, **page):
        return {holder.entity: holder.grants for holder in await store.read(grants.holders, grant, **page)}

    assert await who("shell") == {"ada": ["sandbox"], "bob": ["shell"]}
    assert await who("sandbox") == {"ada": ["sandbox"], "bob": ["shell"], "cy": ["files"]}
    assert await who("mcp:open") == {"bob": ["mcp:open/a"], "cy": ["mcp:open", "mcp:open/b"]}
    assert await who("mcp:open/a") == {"bob": ["mcp:open/a"], "cy": ["mcp:open"]}
    assert list(await who("sandbox", limit=1, after="ada")) == ["bob"]
    assert await who("mcp:ope") == await who("\0") == {}


@pytest.mark.on_both_stores
async def test_removing_a_server_removes_its_grants_and_no_others(village, store, register):
    await register("own", owner="pat")
    await register("o_en")
    await store.write(grants.replace, "bob", ["mcp:own", "mcp:open/a", "mcp:o_en/a"], **OPERATOR)
    for name in ("own", "o_en"):
        await store.write(grants.drop_server, name)
    assert await store.read(grants.granted, "bob") == ["mcp:open/a"]
    assert "mcp:own" in await store.read(grants.granted, "ada")
    assert await store.read(lambda tx: tx.value("SELECT COUNT(*) FROM servers")) == 4


def test_a_pattern_covers_ids_and_no_wider_pattern():
    assert covers("entity:guard-*", "entity:guard-1")
    assert not covers("entity:guard-*", "entity:ada")
    assert not covers("entity:?", "entity:*")
