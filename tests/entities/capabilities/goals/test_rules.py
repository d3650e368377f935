from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import Conflict, Refused
from entities.base.origin import OPERATOR, Origin
from entities.capabilities.goals import git_guard, rules
from entities.capabilities.goals.evidence import same_blocker, signature, succeeded
from entities.capabilities.goals.record import ACTIVE, Checkpoint, FileChanges, Goal
from entities.capabilities.goals.rules import Inspection
from entities.tools.tool import Result

FORMATS = ["%c", "%Y-%m-%dT%H:%M:%S.%fZ", "%a, %d %b %Y %H:%M:%S", "%B %d %I:%M %p", "%x %X", "%Y%m%d-%H%M%S"]


def new_goal(objective="Do it.", **fields):
    return Goal(
        task_id="0" * 32,
        entity="ada",
        origin=Origin(OPERATOR, "operator"),
        task_record="a.md",
        objective=objective,
        success_criteria="",
        remaining_seconds=60,
        created_at=0,
        updated_at=0,
        **fields,
    )


def printed(text):
    return signature("run_command", '{"command": "make"}', Result({"exit_code": 0, "stdout": text}))


moments = st.datetimes(datetime(2026, 1, 1), datetime(2026, 12, 31))  # noqa: DTZ001


@given(moments, moments, st.sampled_from(FORMATS))
def test_a_timestamp_is_nothing_new(one, other, format):
    assert printed(f"built\n{one:{format}} ok") == printed(f"built\n{other:{format}} ok")


def test_durations_are_nothing_new_but_counts_are():
    assert printed("3 passed in 0.12s (pid 41)") == printed("3 passed in 11.50s (pid 977)")
    assert printed("3 passed in 0.12s") != printed("4 passed in 0.12s")
    assert printed("migrated 100 rows") != printed("migrated 200 rows")


@pytest.mark.parametrize("content", [{"exit_code": 1}, {"running": True}, {"ok": False}, {"error": "no"}])
def test_what_is_no_success(content):
    assert not succeeded(Result(content))


def test_blockers_are_compared_by_their_telling_words():
    assert same_blocker("Need the database password", "Waiting for someone to supply a password for the DB")
    assert not same_blocker("Please provide the database password", "Please provide the deploy key")


def take_step(goal, claim, next_steps="", progressed=False, sources="s", error=None):
    step = goal.step or rules.plan(goal)
    if goal.status in ("queued", "running", "verifying"):
        rules.begin(goal)
    step.progressed, step.error, goal.next_steps = progressed, error, next_steps
    goal.checkpoint = claim and Checkpoint(status=claim, evidence=["e1"], sources=sources)
    rules.conclude(goal, Inspection(sources, FileChanges()), 0)


@pytest.mark.parametrize(("progressed", "status"), [(False, "blocked"), (True, "running")])
def test_blockers_with_no_word_in_common_are_one_if_nothing_happened_between(progressed, status):
    goal = new_goal()
    for blocker in ("No credentials", "The token is absent", "Cannot log in"):
        take_step(goal, "blocked", blocker, progressed)
    assert goal.status == status


steps = st.tuples(
    st.sampled_from([None, "continue", "blocked", "complete", "complete"]),
    st.sampled_from(["key", "review"]),
    st.booleans(),
    st.sampled_from("ssst"),
    st.sampled_from([None, None, "broken"]),
)


@given(
    st.lists(steps | st.sampled_from(["cancelled", "paused", "resume", "plan", "restore"]), max_size=30),
    st.integers(0, 4),
)
def test_only_a_verified_claim_completes_and_only_a_resume_revives(moves, max_phases):
    goal = new_goal(max_phases=max_phases, phase_allowance=max_phases)
    claimed = None
    for move in moves:
        before = goal.model_copy(deep=True)
        if move == "resume":
            with suppress(Conflict):
                rules.resume(goal, "", 1)
        elif move == "restore":
            rules.restore(goal)
        elif move in ("cancelled", "paused"):
            rules.halt(goal, move, "asked")
        elif goal.status in ACTIVE:
            rules.plan(goal) if move == "plan" else take_step(goal, *move)

        if goal.status == "complete" != before.status:
            assert (before.mode, move[0], move[3]) == ("verify", "complete", claimed)
        elif (before.mode, goal.mode) == ("work", "verify"):
            assert move[0] == "complete"
            claimed = move[3]
        assert before.status != "complete" or goal.status == "complete"
        assert before.status in ACTIVE or goal.status not in ACTIVE or move == "resume"
        assert not max_phases or goal.phase <= goal.max_phases
        assert goal.status in ACTIVE or goal.step is None
    assert Goal.model_validate(goal.model_dump()) == goal


@pytest.mark.parametrize(
    ("level", "command", "outcome"),
    [
        ("none", "git status && git diff && git stash list", "runs"),
        ("none", "cd repo && git add -A", "refused"),
        ("none", "git checkout -- .", "refused"),
        ("commit", "git switch -c fix && git add a && git commit -m x", "runs"),
        ("commit", "git -C repo push", "refused"),
        ("commit", "git checkout -- .", "asks"),
        ("commit", "git reset --hard", "asks"),
        ("commit", "git clean -fd", "asks"),
        ("commit", "git rebase main", "asks"),
        ("commit", "git commit --amend -m x", "asks"),
        ("push", "git push -u origin fix", "runs"),
        ("push", "git push --force-with-lease", "asks"),
        ("push", "git push origin +main", "asks"),
        ("push", "git push origin :main", "asks"),
    ],
)
def test_git_commands_need_the_goals_level_and_discarding_asks(level, command, outcome):
    if outcome == "refused":
        with pytest.raises(Refused, match=f"git: {level}"):
            git_guard.reason_to_ask(level, command)
    else:
        assert bool(git_guard.reason_to_ask(level, command)) == (outcome == "asks")
