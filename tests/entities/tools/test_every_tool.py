"""What holds for every tool in the families folder. The tools of MCP servers, which vary, have their own tests."""

import re
from dataclasses import replace

from jsonschema import Draft202012Validator

from cluster.scripted import Step
from entities.base.manifests import registry
from entities.catalog.layout import layout
from entities.config.merging import merge
from entities.gates.sealing import SECRET_ARGUMENTS
from entities.tools.family import ALWAYS, family_names, load_family
from tests.support.archives import apply
from tests.support.folders import SKILL

TARGETS = {"skill": "skill:notes", "entity": "entity:bob"}
WITHOUT_A_SWITCH = {ALWAYS, *TARGETS}
WRONG_VALUES = ([[{}]], {"no": [[]]}, "text")


def switched(family, enabled):
    block = {"enabled": enabled}
    for key in reversed(family.switch.path.split(".")):
        block = {key: block}
    return block


def bad_calls(tool):
    """Arguments that its own schema rules out, each with what the answer must name."""
    schema = tool.spec.parameters
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    properties, required = schema.get("properties", {}), schema.get("required", ())
    action = {name: properties[name]["enum"][0] for name in required if "enum" in properties[name]}
    yield "[1]", "one JSON object"
    yield action | {"no_such_argument": 1}, "no_such_argument"
    if required:
        yield {}, required[0]
    for name in properties.keys() - {
        SECRET_ARGUMENTS.get(tool.name)
    }:  # that one reaches the door as sealed text
        for value in WRONG_VALUES:
            if any(name in error.path for error in validator.iter_errors({name: value})):
                yield action | {name: value}, name
                break


async def test_every_tool_is_hidden_without_its_grant_and_when_disabled_and_rejects_bad_arguments(
    stage, tmp_path, monkeypatch
):
    ran, faults, seen = [], [], 0

    async def note(ctx, arguments):
        ran.append(arguments)
        return "ran"

    layout()  # it is kept for the whole run, so it must see the real families
    table = {name: family for name in family_names() if (family := load_family(name)).tools}
    for name, family in table.items():  # should a call get through, it must not act on this machine
        tools = [replace(tool, run=note) for tool in family.tools]
        package = "entities" if name == ALWAYS else registry().families[name].package
        monkeypatch.setattr(f"{package}.tools.{name}.FAMILY", replace(family, tools=tools))
    grants = {name: TARGETS.get(name, name) for name in table if name != ALWAYS}
    # With an executor, which may be a Mac, no tool is hidden for want of the right machine.
    defaults = {"inference": stage.inference, "tools": {"execution": {"base_url": stage.model.url}}}
    defaults = merge([defaults, *(switched(family, True) for family in table.values() if family.switch)])
    files = {"default.yaml": defaults, "bob.yaml": "name: Bob", "skills/notes/SKILL.md": SKILL}
    await apply(stage, tmp_path / "fleet", files)

    async def turn(id, declaration, calls):
        """The tools that the Entity has, those that its model was sent, and the events of these calls."""
        nonlocal seen
        await stage.api("PUT", "/api/entities/ada", {"name": "Ada"} | declaration)
        has = {tool["name"] for tool in (await stage.api("GET", "/api/entities/ada/registry"))["tools"]}
        stage.will(Step(calls=calls), "done")
        assert (await stage.send(conversation=id))["status"] == "done"
        sent = {tool["function"]["name"] for tool in stage.model.requests[-2]["tools"]}
        events = await stage.events(after=seen)
        seen = events[-1]["seq"]
        return has, sent, events

    everything = {"grants": list(grants.values())}
    names = [tool.name for family in table.values() for tool in family.tools]
    assert len(set(names)) == len(names)
    for name, family in table.items():
        own = {tool.name for tool in family.tools}
        bad = [(tool.name, *call) for tool in family.tools for call in bad_calls(tool)]
        has, _, events = await turn(name, everything, [(tool, given) for tool, given, _ in bad])
        faults += [f"{tool} is missing though granted and enabled" for tool in own - has]
        results = {event["call_id"]: event for event in events if event["type"] == "tool_result"}
        for call, (tool, given, named) in zip(events[1]["calls"], bad, strict=True):
            result = results[call["id"]]
            if not (
                result["is_error"] and re.search(f"arguments.*({named}|valid dictionary)", result["text"])
            ):
                faults.append(f"{tool} answers {given} with {result['text']!r}")

        lacking = {}
        if name != ALWAYS:
            lacking["without its grant"] = {"grants": [grants[other] for other in grants if other != name]}
        if family.switch:
            lacking["when disabled"] = everything | switched(family, False)
        elif name not in WITHOUT_A_SWITCH:
            faults.append(f"{name} can't be disabled")
        for case, declaration in lacking.items():
            has, sent, events = await turn(f"{name} {case}", declaration, [(tool, {}) for tool in own])
            refused = {event["tool"] for event in events if event.get("gate") == "grant"}
            faults += [f"{tool} is shown {case}" for tool in own & (has | sent)]
            faults += [f"{tool} is not refused {case}" for tool in own - refused]
    assert (faults, ran) == ([], [])
