"""When a paused consumer's unread changes grow too old."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from stream_constructs.operations.pausing import limits_of
from tests.operations.jobs.test_behind_a_relay import with_clients


@pytest.mark.parametrize("hours_paused", [0, 5])
def test_the_lag_at_the_time_of_a_pause_brings_its_limit_forward(world, hours_paused):
    paused_at, lag = datetime.now(UTC) - timedelta(hours=hours_paused), timedelta(hours=10)

    def metrics(**asked):
        is_covered = asked["StartTime"] <= paused_at - timedelta(minutes=1) < asked["EndTime"]
        return {"MetricDataResults": [{"Values": [lag.total_seconds() * 1000] * is_covered}]}

    consumer = with_clients(world.operator(), CLOUDWATCH=SimpleNamespace(get_metric_data=metrics))
    consumer.mapping |= {"State": "Disabled", "LastModified": paused_at}
    assert limits_of(consumer).expires_at == paused_at - lag + timedelta(hours=24)
