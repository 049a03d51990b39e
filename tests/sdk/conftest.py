from types import SimpleNamespace

import pytest

from stream_constructs.local.http_server import Response, serve


@pytest.fixture(scope="module")
def _running():
    state = SimpleNamespace()

    def answer(request):
        state.requests.append(request)
        return state.answer(request)

    with serve(answer) as state.url:
        yield state


@pytest.fixture
def server(_running, monkeypatch):
    """The endpoint of every client. It lists its `requests`, and gives each its `answer`."""
    _running.requests, _running.answer = [], lambda request: Response.of({})
    monkeypatch.setenv("AWS_ENDPOINT_URL", _running.url)
    return _running
