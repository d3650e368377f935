from base64 import b64encode


async def test_a_file_is_read_by_the_model_and_downloaded_by_its_owner_alone(stage):
    await stage.declare()
    mine, other = await stage.headers_of("guest"), await stage.headers_of("player")
    page = b"<script>alert(1)</script>"
    body = {"text": "", "wait": 120, "files": [{"name": 'é "a".html', "data": b64encode(page).decode()}]}
    answer = await stage.http.post("/api/entities/ada/messages", json=body, headers=mine)
    assert page.decode() in answer.json()["reply"]
    (event,) = await stage.events("message")
    path = f"/api/entities/ada/events/{{}}/files/{event['files'][0]['id']}"

    got = await stage.http.get(path.format(event["seq"]), headers=mine)
    assert got.content == page and "sandbox" in got.headers["Content-Security-Policy"]
    assert got.headers["Content-Disposition"] == "attachment; filename*=UTF-8''%C3%A9%20%22a%22.html"
    for seq, headers in (
        (event["seq"], other),
        (event["seq"] + 1, mine),
        (0, mine),
        ("x", mine),
        ("9" * 30, mine),
    ):
        assert (await stage.http.get(path.format(seq), headers=headers)).status_code == 404
    assert (await stage.http.post("/api/entities/nobody/messages", json=body)).status_code == 404
    assert not stage.site.home.folder("nobody").exists()


async def test_reset_and_compact_touch_one_conversation(stage):
    await stage.declare()
    assert (await stage.api("POST", "/api/entities/ada/compact"))["reply"] == "There is nothing to compact."
    for conversation in ("main", "side"):
        await stage.send(f"a secret of {conversation}", conversation=conversation)
    assert (await stage.api("POST", "/api/entities/ada/reset", {"wait": 120}))["status"] == "done"
    await stage.send("next")
    assert "a secret" not in str(stage.model.requests[-1])
    stage.will("In short.")
    await stage.api("POST", "/api/entities/ada/compact", {"conversation": "side", "wait": 120})
    assert "a secret of side" in str(stage.model.requests[-1])
    await stage.send("next", conversation="side")
    assert "In short." in str(stage.model.requests[-1]) and len(await stage.events("message")) == 4
