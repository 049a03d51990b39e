"""botocore clients whose DynamoDB items look exactly like the images in a stream event.

A stock client wants binary attributes as `bytes`, and walks every value to encode them. Ours make
the calls that `operations.py` lists directly, with the JSON passed through in both directions. So
an image can be written, and a scanned item sent to a handler, with no conversion to get wrong or to
pay for. Every other method is botocore's own.
"""

from __future__ import annotations

from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from botocore import xform_name
from botocore.config import Config
from botocore.credentials import DeferredRefreshableCredentials
from botocore.loaders import create_loader
from botocore.session import Session

from stream_constructs.sdk.direct_calls import DirectCall
from stream_constructs.sdk.operations import OPERATIONS
from stream_constructs.sdk.routes import Routes
from stream_constructs.sdk.services import ClientT, Service
from stream_constructs.sdk.signed_http import SignedHttp

if TYPE_CHECKING:
    from types_boto3_sts import STSClient

_shared_loader = cache(create_loader)


def new_session(**options: Any) -> Session:
    """Return a session that shares botocore's data files, which are slow to read, with the rest."""
    session = Session(**options)
    session.lazy_register_component(
        "data_loader", lambda: _shared_loader(session.get_config_variable("data_path"))
    )
    return session


def assume_role(sts: STSClient, role_arn: str, session: Session) -> Session:
    """Make an unused session assume the role on first use, and again before that runs out."""

    def fetch() -> dict[str, str]:
        keys = sts.assume_role(RoleArn=role_arn, RoleSessionName="stream-constructs")["Credentials"]
        return {
            "access_key": keys["AccessKeyId"],
            "secret_key": keys["SecretAccessKey"],
            "token": keys["SessionToken"],
            "expiry_time": keys["Expiration"].isoformat(),
        }

    credentials = DeferredRefreshableCredentials(fetch, "assume-role")
    session.register_component(
        "credential_provider", SimpleNamespace(load_credentials=lambda: credentials)
    )
    return session


def create_client(
    session: Session, service: Service[ClientT], config: Config, **options: Any
) -> ClientT:
    """Create a client, given the options of `Session.create_client` other than keys."""
    client = session.create_client(str(service), config=config, **options)
    if operations := OPERATIONS.get(service):
        unchecked = config.merge(Config(parameter_validation=False))
        routes = Routes(
            session.create_client(str(service), config=unchecked, **options), operations
        )
        meta = client.meta
        http = SignedHttp(session, meta.endpoint_url, meta.config, options.get("verify"))
        for name, operation in operations.items():
            setattr(client, xform_name(name), DirectCall(name, operation, client, routes, http))
    return cast(ClientT, client)


def sink_client(
    service: Service[ClientT],
    *,
    connections: int = 10,
    region: str | None = None,
    read_timeout: float = 7,
    session: Session | None = None,
) -> ClientT:
    """Create a client for a handler.

    It never retries, since the runtime does so knowing the deadline, and by default it gives up
    on a call within the time that the runtime holds in reserve.
    """
    config = Config(
        region_name=region,
        connect_timeout=2,
        read_timeout=read_timeout,
        retries={"mode": "standard", "total_max_attempts": 1},
        max_pool_connections=connections,
        parameter_validation=False,  # the service validates too
        tcp_keepalive=True,
    )
    return create_client(session or new_session(), service, config)


def error_code(error: BaseException) -> str | None:
    """Return the code of an error from an AWS service, or `None` for any other error."""
    match getattr(error, "response", None):
        case {"Error": {"Code": str(code)}}:
            return code
    return None
