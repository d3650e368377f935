from concurrent.futures import ThreadPoolExecutor

from entities.base.home import Home


def test_racing_makers_keep_one_text(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        kept = set(pool.map(lambda n: Home(tmp_path).keep("token", lambda: f"made by {n}"), range(8)))
    assert kept == {Home(tmp_path).read("token")}
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600


def test_a_file_that_its_maker_left_empty_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr("entities.base.home.MAKER_SECONDS", 0.05)
    (tmp_path / "token").touch()
    assert Home(tmp_path).keep("token", lambda: "new") == "new"
