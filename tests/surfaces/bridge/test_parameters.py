import re

from surfaces.bridge.routes import every_route


async def test_an_unknown_query_parameter_is_an_error_everywhere_but_where_others_add_their_own(stage):
    lenient = set()
    for route in every_route():
        path = re.sub(r"\{[^}]*\}", "x", route.path)
        response = await stage.http.request(route.method, f"{path}?colour=")
        if not (response.status_code == 400 and "no query parameter 'colour'" in response.text):
            lenient.add(path)
    others = {path for path in lenient if not path.startswith("/console/")}
    assert others == {"/", "/api/mcp-oauth/x/callback", "/webhooks/x/x"}


async def test_an_empty_one_is_left_out_and_two_values_are_refused(stage):
    assert (await stage.http.get("/api/entities?limit=")).is_success
    assert "more than once" in (await stage.http.get("/api/entities?limit=1&limit=2")).text
