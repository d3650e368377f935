import asyncio

import pytest

from entities.base.errors import ConfigError
from entities.base.messages import Usage
from entities.base.secrets import Secrets
from entities.capabilities.budget.prices import find_tariff
from entities.capabilities.budget.settings import Price
from entities.catalog.check import check
from entities.config.declaration import Inference
from populace.commands import status
from tests.support.folders import Folder

CALL = Usage(input_tokens=1000, output_tokens=100, cached_tokens=400)


def cost(pricing=None, **inference):
    return find_tariff(Inference(**inference), pricing or {})(CALL)


def test_a_price_comes_from_config_before_the_library():
    listed = cost(model="gpt-4o", base_url="https://api.openai.com/v1")
    assert listed == pytest.approx((600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6)
    assert cost(model="gpt-4o", base_url="http://proxy.example/v1") == listed
    assert cost({"gpt-4o": Price(input=1, output=2)}, model="gpt-4o") == pytest.approx(1200 / 1e6)
    assert cost({"m": Price(input=1, output=2, cached_input=0)}, model="m") == pytest.approx(800 / 1e6)


def checked(tmp_path, inference, budget):
    files = {"default.yaml": f"inference: {inference}\nbudget: {budget}", "ada.yaml": "name: Ada"}
    return check(Folder(tmp_path).write(files).bundle(), Secrets({}))


UNKNOWN = "{provider: openai, base_url: 'http://models.example/v1', model: homebrew}"


@pytest.mark.parametrize("budget", ["{daily_usd: 1}", "{fleet: {daily_usd: 1}}"])
def test_a_dollar_limit_on_a_model_with_no_price_is_a_config_error(tmp_path, budget):
    with pytest.raises(ConfigError, match=r"default.yaml:2.*'homebrew'.*budget.pricing"):
        checked(tmp_path, UNKNOWN, budget)


@pytest.mark.parametrize(
    ("inference", "budget"),
    [
        (UNKNOWN, "{daily_tokens: 1000}"),
        (UNKNOWN, "{daily_usd: 1, pricing: {homebrew: {input: 0, output: 0}}}"),
        ("{provider: openai}", "{daily_usd: 1}"),
        ("{provider: embedded}", "{daily_usd: 1}"),
        ("{provider: openai, base_url: 'http://127.0.0.1:11434/v1', model: qwen3}", "{daily_usd: 1}"),
    ],
)
def test_other_limits_pass(tmp_path, inference, budget):
    assert "ada" in checked(tmp_path, inference, budget).entities


async def test_a_model_named_by_a_variable_is_checked_at_its_first_call(stage, environ):
    environ["MODEL"] = "homebrew"
    await stage.declare(inference=stage.inference | {"model": "${MODEL}"}, budget={"daily_usd": 1})
    assert "needs a price" in (await stage.send())["error"]
    assert not stage.model.requests


async def test_status_shows_the_spend_with_no_limit_set(stage, monkeypatch, capsys):
    await stage.declare(inference=stage.inference | {"model": "gpt-4o"})
    await stage.declare("bo")
    for id in ("ada", "bo"):
        await stage.send(to=id)
    spend = await stage.api("GET", "/api/spend")
    ada, bo = spend["entities"].values()
    assert ada["usd"] > 0 == bo["usd"] and bo["unpriced_tokens"] == bo["tokens"] > 0
    monkeypatch.setenv("POPULACE_URL", stage.url)
    monkeypatch.setenv("POPULACE_TOKEN", stage.token)
    await asyncio.to_thread(status.command)
    assert f"{spend['fleet']['tokens']:,} tokens, ${ada['usd']:.4f}+" in capsys.readouterr().out
    await asyncio.to_thread(status.command, "bo")
    assert f"{bo['tokens']:,} tokens have no price" in capsys.readouterr().out
