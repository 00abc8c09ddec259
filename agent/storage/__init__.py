"""Stored data: conversations that can be resumed, and the records of calls."""

from .call_filter import CallFilter as CallFilter
from .call_filter import Outcome as Outcome
from .database import StoreError as StoreError
from .database import or_default as or_default
from .events import CallEnded as CallEnded
from .events import CallHandover as CallHandover
from .events import CallStarted as CallStarted
from .leases import LeaseLostError as LeaseLostError
from .leases import fence_after as fence_after
from .records import LiveCall as LiveCall
from .remote import AppendRequest as AppendRequest
from .remote import LeaseRequest as LeaseRequest
from .remote import RewordRequest as RewordRequest
from .remote import SpentRequest as SpentRequest
from .remote import worker_token as worker_token
from .reports import Reports as Reports
from .schema import BOTH_GONE as BOTH_GONE
from .schema import NO_WORKER as NO_WORKER
from .schema import CallUpdate as CallUpdate
from .schema import Spent as Spent
from .schema import TurnRecord as TurnRecord
from .schema import http_status_in as http_status_in
from .store import HEARTBEAT_SECONDS as HEARTBEAT_SECONDS
from .store import LocalStore as LocalStore
from .tracing import start_exporting as start_exporting
from .webhook_queue import Delivery as Delivery
