"""Builds the page into `web/static` whenever the package is built or installed from source."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_INSTALL_SECONDS = 600


class BuildPage(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (npm := shutil.which("npm")) is None:
            self.app.abort("nevermute needs Node and npm to build its page: https://nodejs.org")
            return
        frontend = Path(self.root, "web", "frontend")
        install = [npm, "ci", "--include=dev", "--no-audit", "--no-fund", "--prefer-offline"]
        try:
            subprocess.run(install, cwd=frontend, check=True, timeout=_INSTALL_SECONDS)
        except subprocess.SubprocessError:
            self.app.abort(
                "npm could not fetch the page's packages; NPM_CONFIG_REGISTRY sets a mirror"
            )
        subprocess.run([npm, "run", "build"], cwd=frontend, check=True)
