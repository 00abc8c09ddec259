"""Reads `nevermute.yaml` and the environment into frozen settings. It imports no tool or plugin."""

from .environment import count_setting as count_setting
from .environment import load_dotenv as load_dotenv
from .environment import setting as setting
from .resolve import load_config as load_config
from .settings import Config as Config
from .settings import Project as Project
from .settings import SpeechModel as SpeechModel
from .settings import Webhook as Webhook
from .settings import WebhookEvent as WebhookEvent
from .ticket import Ticket as Ticket
from .values import origin_of as origin_of
from .webhooks import signing_key as signing_key
