import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import ToolError
from entities.capabilities.web.tools.github import operation_in
from populace.testing import calls
from tests.support.github_server import TOKEN, GitHub

WHO = "{ viewer { login } }"
STAR = '# a query\rmutation { addStar(input: {starrableId: "1"}) { starrable { stargazerCount } } }'


@pytest.fixture
async def github(stage, website, environ):
    environ["GITHUB_TOKEN"] = TOKEN + "\n"
    github = GitHub(website, stage.site.clock)
    await stage.declare(grants=["github"], capabilities={"github": {"url": github.url}})
    return github


async def decided(stage, decision, **arguments):
    stage.will(calls("use_github", **arguments), "done")
    message = await stage.send(wait=0)
    question = await stage.question()
    await stage.api("POST", f"/api/approvals/{question['id']}", {"decision": decision})
    await stage.outcome(message)
    return (await stage.events("tool_result"))[-1]["text"]


async def test_queries_their_errors_and_the_token(github, use, environ, website, all_that_was_kept):
    query = "query($n: Int) { viewer { bio repositories(first: $n) { nodes { name } } } }"
    assert json.loads(await use("use_github", query=query, variables={"n": 1}, label="Mine")) == {
        "data": {"viewer": {"bio": "My token is [redacted]", "repositories": {"nodes": [{"name": "hello"}]}}},
        "points_left": 4999,
    }
    assert "from 1 to 100" in await use("use_github", fails=True, query=query, variables={"n": 101})
    wide = "{ viewer {" + " repositories(first: 100) { nodes { owner {" * 3 + " login" + "}" * 11
    assert "500,000" in await use("use_github", fails=True, query=wide)
    partly = '{ viewer { login } repository(owner: "a", name: "b") { name } }'
    answer = json.loads(await use("use_github", fails=True, query=partly))
    assert answer["data"]["viewer"] == {"login": "octocat"} and answer["errors"][0]["path"] == ["repository"]

    website.redirect("/graphql", website.page("/elsewhere"), 307)
    assert "answered 307" in await use("use_github", fails=True, query=WHO)
    assert len(website.requests) == 5
    assert TOKEN not in await all_that_was_kept()

    GitHub(website, lambda: 0)
    environ["GITHUB_TOKEN"] = "revoked"
    assert "401. Bad credentials" in await use("use_github", fails=True, query=WHO)
    del environ["GITHUB_TOKEN"]
    assert "GITHUB_TOKEN is not set" in await use("use_github", fails=True, query=WHO)


async def test_a_mutation_waits_whatever_it_is_called(stage, github, website):
    assert "denied" in await decided(stage, "deny", query=STAR, query_type="query")
    assert not website.requests
    assert '"stargazerCount": 1' in await decided(stage, "approve", query=STAR)
    github.slow = True
    assert "may have taken effect" in await decided(stage, "approve", query=STAR)
    assert github.stars == 2


async def test_listing_the_grant_for_approval_does_not_hold_queries(stage, github, use):
    approval = {"enabled": True, "requires_approval": ["github"]}
    await stage.declare(grants=["github"], capabilities={"github": {"url": github.url}}, approval=approval)
    assert "octocat" in await use("use_github", query=WHO)


async def test_nothing_is_sent_while_a_rate_limit_holds(stage, github, use, website):
    await stage.declare(
        grants=["github"], capabilities={"github": {"url": github.url}}, runtime={"sleep_after_seconds": 1e6}
    )
    for secondary, points, seconds in [
        (None, 0, 1800),
        ((403, {"retry-after": "900"}), 9, 900),
        ((200, {}), 9, 60),
    ]:
        github.secondary, github.points, github.reset = secondary, points, int(stage.site.clock()) + 1800
        text = await use("use_github", fails=True, query=WHO)
        assert seconds / 2 < int(text.split()[-2]) <= seconds
        sent = len(website.requests)
        assert "Not sent" in await use("use_github", fails=True, query=WHO)
        assert len(website.requests) == sent
        stage.skip(seconds)
    github.secondary = None
    assert "octocat" in await use("use_github", query=WHO)


@given(
    st.booleans(),
    st.lists(
        st.sampled_from(["\ufeff", ",", "\r\n", "# mutation\n", "#query\r", "fragment mutation on T {a}"])
    ),
    st.text(st.sampled_from('mutation{}"\\#\n\r ')),
)
def test_only_the_operation_decides(mutates, before, text):
    kind = "mutation query" if mutates else "query mutation"
    operation = operation_in(f"{''.join(before)}{kind} {{ mutation(a: {json.dumps(text)}) }}")
    assert operation.mutates == mutates
    assert operation_in(operation.text) == operation


@pytest.mark.parametrize(
    "query",
    [
        "{a} mutation {b}",
        "subscription {a}",
        "fragment f on T {a}",
        "{a",
        "{a" * 900,
        "{" + "a " * 4000 + "}",
    ],
    ids=lambda query: query[:20],
)
def test_what_is_not_one_operation_is_not_sent(query):
    with pytest.raises(ToolError, match="not sent"):
        operation_in(query)
