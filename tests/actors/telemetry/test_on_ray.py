import asyncio
import json
import re
from importlib.resources import files

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from cluster.scripted import Step
from populace.testing import calls, eventually
from tests.support.mcp_fleet import scripted
from tests.support.otlp import Collector
from tests.support.ray_fleet import RayFleet

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.mark.ray
async def test_a_turn_that_crashed_is_one_trace_and_is_counted(tmp_path):
    async def crash(request):
        await eventually(lambda: collector.named("execute_tool"))
        await fleet.kill("entity/ada")
        return Step(text="lost")

    defaults = {"mcp_servers": {"s": scripted(tools=["process"])}}
    async with Collector() as collector:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "RAY_metrics_report_interval_ms": "1000"}
        async with RayFleet(tmp_path, defaults=defaults, env=env) as fleet:
            assert (await fleet.api("POST", "/api/mcp-servers/s/test"))["ok"]
            await fleet.declare(grants=["mcp:s"])
            await fleet.declare("bob")
            fleet.http.headers["traceparent"] = f"00-{TRACE}-{CALLER}-01"
            fleet.will(calls("mcp_s_process"), crash, "a private answer")
            assert (await fleet.send("a private question"))["reply"] == "a private answer"
            await eventually(lambda: collector.named("invoke_agent") and collector.named("tools/call"))
            check_trace(collector)
            (result,) = await fleet.events("tool_result")
            assert (
                f"00-{TRACE}-{collector.named('tools/call')[0].id}-01" in result["text"]
            )  # the server saw it

            fleet.will(calls("invented"), Step(status=404, error="no such model"))
            await fleet.send(to="bob")
            assert "no such model" in (await fleet.run("populace", "why", "bob")).stdout
            assert "Nothing holds ada up" in (await fleet.run("populace", "why", "ada")).stdout
            check_metrics(await scrape_once_complete(fleet))


def check_trace(collector):
    (accept,), (turn,) = collector.named("accept ada"), collector.named("invoke_agent ada")
    (tool,), (relay,) = collector.named("execute_tool mcp_s_process"), collector.named("tools/call process")
    before, after = collector.named("chat scripted")
    assert {span.trace for span in collector.spans} == {TRACE}
    assert [span.parent for span in (accept, turn, before, tool, relay, after)] == [
        *(CALLER, accept.id, turn.id, turn.id, tool.id, turn.id)
    ]
    assert len({span.resource["service.instance.id"] for span in (accept, before, relay, after)}) == 4
    assert b"private" not in collector.raw


def check_metrics(samples):
    def total(name, **labels):
        found = [sample for sample in samples if sample.name == f"ray_populace_{name}"]
        return sum(sample.value for sample in found if labels.items() <= sample.labels.items())

    assert total("turns_total", status="done") == total("turns_total", status="failed") == 1
    assert total("tool_calls_total", tool="unknown", outcome="refused") == total("resumed_turns_total") == 1
    assert total("awake", fleet="populace") == total("turn_seconds_count") == 2
    assert len({sample.labels["WorkerId"] for sample in samples}) == 1
    assert not {"ada", "bob"} & {value for sample in samples for value in sample.labels.values()}

    labels = {sample.name: sample.labels.keys() for sample in samples}
    for query in dashboard_queries():
        (name,) = re.findall(r"ray_\w+", query)
        used = re.findall(r"(\w+)(?:=~|!=|=)", query) + re.search(r"by \((.*?)\)", query)[1].split(", ")
        assert set(used) <= labels[name], query


def dashboard_queries():
    panels = json.loads(files("cluster").joinpath("grafana.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


async def scrape_once_complete(fleet):
    """The dashboard names exactly the metrics that Ray serves."""
    script = "import ray; ray.init('auto'); print(ray.nodes()[0]['MetricsExportPort'])"
    asked = await fleet.run(
        "env", "RAY_AUTH_MODE=token", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0", "python", "-c", script
    )
    target = f"127.0.0.1:{asked.stdout.split()[-1]}"
    token = (fleet.folder / "user" / ".ray" / "auth_token").read_text().strip()
    named = {name for query in dashboard_queries() for name in re.findall(r"ray_\w+", query)}

    async def scrape():
        await asyncio.sleep(0.5)  # a scrape is not cheap
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
            response = await http.get(
                f"http://{target}/metrics", headers={"Authorization": f"Bearer {token}"}
            )
        text = response.raise_for_status().text
        ours = "\n".join(line for line in text.splitlines() if line.startswith("ray_populace"))
        samples = [sample for family in text_string_to_metric_families(ours) for sample in family.samples]
        served = {sample.name for sample in samples if not sample.name.endswith(("_sum", "_count"))}
        turns = sum(sample.value for sample in samples if sample.name == "ray_populace_turn_seconds_count")
        awake = sum(sample.value for sample in samples if sample.name == "ray_populace_awake")
        print("not served:", named - served, "not shown:", served - named, turns, awake)
        return samples if served == named and turns == awake == 2 else None

    return await eventually(scrape, 120)
