import re
from asyncio import gather

from populace.testing import calls
from tests.support.goals import Coding, checkpoint, claim, outcomes, results
from tests.support.world import create, open_world


def build(id):
    return calls("ar_world", command="apply", payload={"operations": [create(id, [1, 1, 0])]})


async def test_a_goal_builds_and_a_verifier_that_cannot_edit_proves_it_by_capture(
    stage, environ, visitor, tmp_path
):
    coding = Coding(stage, tmp_path / "workspace")
    tools = {"execution": {"allow_local": True, "workspace_dir": str(coding.workspace)}}
    world = await open_world(stage, environ, ["code_task"], tools)
    viewer = await world.view(await visitor())
    look = calls("ar_request_capture", options={"size": 128})
    coding.phases = {
        "work": [build("a"), claim, look, build("b"), checkpoint("complete", evidence="e2"), look, claim],
        "verify": [build("c"), calls("ar_clear_objects"), calls("ar_world", command="undo"), look, claim],
    }
    goal, _ = await gather(coding.finish(), viewer.visitor.press("Allow while I'm here"))

    assert (goal["status"], len(outcomes(goal))) == ("complete", 2)
    work, verify = ("\n".join(results(coding.requests(phase)[-1])) for phase in (1, 2))
    assert "e1 (ar_world) is not evidence" in work
    assert "e2 is from before the last change" in work
    assert len(re.findall("A verifier only looks. To ", verify)) == 2
    assert "no tool named 'ar_clear_objects'" in verify
    assert [thing["id"] for thing in (await world.stored())["entities"]] == ["a", "b"]
    proof = [receipt["tool"] for receipt in goal["receipts"] if receipt["id"] in goal["completion_evidence"]]
    assert set(proof) == {"ar_request_capture"}
