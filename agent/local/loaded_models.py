"""The models that the server has loaded, and the reason for each one that it has not."""

import logging
import threading
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any

from ..config.local_models import CATALOG, Job, candidates, folder_of, is_cached
from ..errors import first_line
from .downloads import obtain
from .errors import RequestError

logger = logging.getLogger(__name__)


class LoadedModels:
    def __init__(self) -> None:
        self._engines: dict[str, Any] = {}
        self._problems: dict[str, str] = {}

    def load_all(self, names: Iterable[str]) -> None:
        """Load the cached models now, and the others in the background as they arrive."""
        models = [CATALOG[name] for name in dict.fromkeys(names)]
        originals = {model.substitute: model.name for model in models}
        missing = []
        for model in models:
            if is_cached(model.name):
                self._load(model.name)
            elif original := originals.get(model.name):
                self._problems[model.name] = (
                    f"{model.name} is fetched only if {original} cannot be."
                )
            elif (first := candidates(model.name)[0]) != model.name:
                self._problems[model.name] = (
                    f"{model.name} is not cached. Use {first} in its place."
                )
                self._load(first)
            else:
                self._problems[model.name] = f"{model.name} is still being downloaded."
                missing.append(model.name)
        missing.sort(key=lambda name: CATALOG[name].download_mb)  # Small ones need not wait.
        threading.Thread(target=self._fetch, args=[missing], daemon=True).start()

    def engine(self, name: str, job: Job) -> Any:
        if name in self._engines and CATALOG[name].job == job:
            return self._engines[name]
        is_suitable = name in self._problems and CATALOG[name].job == job
        problem = self._problems[name] if is_suitable else f"There is no {job} model {name!r} here."
        raise RequestError(problem, 404, "model_not_found")

    def loaded(self) -> list[str]:
        return list(self._engines)

    def _fetch(self, names: list[str]) -> None:
        for name in names:
            if obtained := obtain(name, on_failure=self._problems.__setitem__):
                self._load(obtained)

    def _load(self, name: str) -> None:
        if name in self._engines:
            return
        folder = folder_of(name)
        try:
            self._engines[name] = resolve_name(CATALOG[name].engine)(folder)
        except Exception as error:  # One broken model must not stop the others.
            self._problems[name] = f"Cannot load {name}: {first_line(error).rstrip('.')}."
            logger.error("%s Delete %s to download it again.", self._problems[name], folder)
        else:
            logger.info("Loaded %s", name)
