from populace.testing import calls
from tests.support.blender import RED_BOX
from tests.support.goals import Coding, claim, results


def blender(command, **payload):
    return calls("ar_blender", command=command, payload={"project_id": "toy"} | payload)


async def test_a_goal_models_and_its_verifier_looks_but_cannot_edit(ada, stage, tmp_path):
    coding = Coding(stage, tmp_path / "work")
    await coding.declare(grants=["sandbox", "code_task", "spatial"])
    coding.phases = {
        "work": [blender("create", name="Toy"), blender("execute", source=RED_BOX), blender("status"), claim],
        "verify": [
            blender("execute", source="pass"),
            blender("render", options={"size": 32, "samples": 1}),
            claim,
        ],
    }

    goal = await coding.finish(objective="Model a red box.")

    assert goal["status"] == "complete", goal["receipts"]
    assert [(one["evidence"], one["success"]) for one in goal["receipts"]] == [
        *[(False, True), (False, True), (True, True)],
        *[(False, False), (True, True)],
    ]
    assert "A verifier only looks" in results(coding.requests(2)[-1])[0]
    assert await ada.in_world() == ["Box"]
    assert (tmp_path / "work" / "blender_projects" / "toy" / "preview.glb").exists()
