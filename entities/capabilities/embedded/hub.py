"""Downloads from the Hugging Face hub into its usual cache. Imported only when something must be fetched."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, constants, errors
from tqdm import tqdm

from entities.base.errors import ConfigError

LISTING_SECONDS = 20
QUIET_BELOW_BYTES = 1_000_000
PROGRESS_STEP_PERCENT = 5


class Hub:
    """The library reads this process's environment, whose HOME may not be the user's, so it is told all."""

    def __init__(self, hf_home: Path, environ: Mapping[str, str], report: Callable[[str], None]) -> None:
        constants.HF_HUB_DISABLE_TELEMETRY = True  # it has no argument for this
        self._offline = environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true")
        self._cache = Path(environ.get("HF_HUB_CACHE") or hf_home / "hub")
        self._report = report
        login = hf_home / "token"
        token = environ.get("HF_TOKEN") or (login.read_text("utf-8") if login.is_file() else "")
        endpoint = environ.get("HF_ENDPOINT", "").rstrip("/") or None
        self._api = HfApi(endpoint=endpoint, token=token.strip() or False)

    def listing(self, repo: str) -> list[str]:
        if self._offline:
            raise ConfigError(f"{repo} can't be downloaded: HF_HUB_OFFLINE is set.")
        with _explained(repo):
            return [f.rfilename for f in self._api.model_info(repo, timeout=LISTING_SECONDS).siblings or ()]

    def download(self, repo: str, file: str) -> Path:
        """The file appears under its name only when it is whole."""
        progress = _progress(f"Downloading {repo}/{file}", self._report)
        with _explained(repo):
            return Path(self._api.hf_hub_download(repo, file, cache_dir=self._cache, tqdm_class=progress))


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError:
        why = "it is gated. Accept its terms on the hub, and set HF_TOKEN"
    except errors.RepositoryNotFoundError:
        why = "the hub has no such repository. If it is private, set HF_TOKEN"
    except errors.HfHubHTTPError as error:
        why = f"the hub answered {error.response.status_code}"
    except Exception as error:  # from one of several HTTP clients, by the library's version and transport
        why = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    else:
        return
    raise ConfigError(f"{repo} can't be downloaded: {why}.")


def _progress(label: str, report: Callable[[str], None]) -> Any:
    """A progress bar that draws nothing, and reports a line at each step."""
    reported = -1

    class Progress(tqdm):  # type: ignore[type-arg]
        def __init__(self, **options: Any) -> None:
            super().__init__(**{**options, "file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            nonlocal reported
            if self.total and self.total >= QUIET_BELOW_BYTES:
                percent = min(100, int(100 * self.n / self.total))
                if percent // PROGRESS_STEP_PERCENT > reported:
                    reported = percent // PROGRESS_STEP_PERCENT
                    report(f"{label}: {percent}% of {self.total / 1e6:,.0f} MB")

    return Progress
