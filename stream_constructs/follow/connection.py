"""A follower's way to AWS."""

from __future__ import annotations

import os
import time
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from botocore.config import Config

from stream_constructs.sdk import create_client, new_session

if TYPE_CHECKING:
    from boto3 import Session

    from stream_constructs.runtime.surroundings import Clock
    from stream_constructs.sdk.services import ClientT, Service

# Short, since one call that hangs holds up every shard. `Patience` takes over from here.
_CONFIG = Config(
    connect_timeout=3,
    read_timeout=10,
    retries={"mode": "standard", "total_max_attempts": 3},
    tcp_keepalive=True,
)


class Connection:
    """Makes each client once, with the credentials and Region of the user's session if any."""

    clock: Clock = time

    def __init__(self, session: Session | None) -> None:
        self._clients: dict[tuple[str, str | None], Any] = {}
        if session is None:
            self._session = new_session()
            self._region = os.environ.get("AWS_REGION")  # botocore reads only AWS_DEFAULT_REGION
            return
        if not hasattr(session, "available_profiles"):
            raise TypeError(f"session must be a boto3.Session, got a {type(session).__name__}")
        # The user's session may have hooks, and other threads, so it only lends us its settings.
        profile = session.profile_name
        self._session = new_session(
            profile=profile if profile in session.available_profiles else None
        )
        lender = SimpleNamespace(load_credentials=session.get_credentials)
        self._session.register_component("credential_provider", lender)
        self._region = session.region_name or os.environ.get("AWS_REGION")

    def client(self, service: Service[ClientT], region: str | None) -> ClientT:
        if (service, region) not in self._clients:
            self._clients[service, region] = create_client(
                self._session, service, _CONFIG, region_name=region or self._region
            )
        return cast("ClientT", self._clients[service, region])
