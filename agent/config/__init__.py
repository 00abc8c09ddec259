"""Reads `nevermute.yaml` and the environment into settled projects."""

from .environment import load_dotenv as load_dotenv
from .resolve import load_config as load_config
from .settled import Config as Config
from .settled import Project as Project
from .settled import SpeechModel as SpeechModel

__all__: list[str] = []
