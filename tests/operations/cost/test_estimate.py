"""The bill, against sums worked out by hand."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from stream_constructs import Footprint, Handler, StreamTable, Usage
from stream_constructs.cli import main
from tests.support.cdk import refused, table_props

HOURS, SECONDS, GB = 730, 730 * 3600, 2**30
BUSY = {
    "changes_per_second": 200,
    "reads_per_second": 100,
    "item_size": 2048,
    "stored_size": 10 * GB,
}


@pytest.fixture(scope="module")
def parts(bill_for):
    return bill_for(**BUSY)


def quantities(part):
    return {line.name: line.quantity for line in part.lines}


def by_price(part):
    return {line.price: line.quantity for line in part.lines}


def test_a_table_pays_for_each_index_in_each_region(parts):
    entries = 10 * GB / 2048 * (2048 + 100 + 100 + 100) / GB
    in_each = {
        "Writes": 400 * SECONDS,
        "Writes to index ALL": 400 * SECONDS,
        "Writes to index KEYS_ONLY": 200 * SECONDS,
        "Storage": 10,
        "Index storage": entries,
        "Recovery": 10,
    }
    abroad = {f"{name} in eu-west-1": quantity for name, quantity in in_each.items()}
    table = parts["Prod/Data/Global"]
    assert quantities(table) == pytest.approx(in_each | abroad | {"Reads": 50 * SECONDS})
    assert table.idle_dollars == pytest.approx(2 * ((10 + entries) * 0.25 + 10 * 0.20))


def test_provisioned_capacity_follows_its_scaling_and_is_paid_for_when_idle(parts):
    scaled, old = parts["Prod/Data/Scaled"], parts["Prod/Data/Inner/Old"]
    assert quantities(scaled) == {"Writes": 800 * HOURS, "Reads": 100 * HOURS, "Storage": 10}
    assert scaled.idle_dollars == pytest.approx(HOURS * (10 * 0.00065 + 100 * 0.00013) + 2.5)
    assert by_price(old)["infrequent_write_capacity_hour"] == 500 * HOURS
    assert old.notes[0].startswith("Reads would be throttled: they need 50 units a second")


def test_the_cheaper_mode_depends_on_the_traffic(parts, bill_for):
    busy = parts["Prod/Data/Scaled"].capacity
    assert (busy.current, busy.cheaper) == ("provisioned", "provisioned")
    assert busy.on_demand_dollars == pytest.approx(SECONDS * (400 * 0.625 + 50 * 0.125) / 1e6)
    assert bill_for(changes_per_second=1)["Prod/Data/Scaled"].capacity.cheaper == "on demand"


def test_with_no_traffic_all_is_idle_cost(bill_for):
    parts = bill_for()
    assert all(part.dollars == part.idle_dollars for part in parts.values())
    assert parts["Shop/Posts/Log"].dollars == pytest.approx(0.80)
    assert parts["Shop"].dollars == pytest.approx(0.10)  # the sweeper's alarm
    assert parts["Shop/Orders/Relay"].dollars == pytest.approx(0.80 + 0.04 * HOURS)
    assert parts["Imports/Clicked"].dollars == pytest.approx(0.035 * HOURS)
    assert parts["Prod/Data/Cache"].dollars == pytest.approx(3 * 0.08 * HOURS + 0.30)


def test_changes_flow_through_a_copy_to_a_users_recipe(bill_for):
    parts = bill_for(**BUSY, tables=["Shop/Ord*s"])
    assert quantities(parts["Far/Copy"])["Writes"] == pytest.approx(400 * SECONDS)
    assert quantities(parts["Far/Copy"])["Storage"] == pytest.approx(10)
    assert parts["Shop/Posts"].dollars == 0
    mailer = by_price(parts["Far/Copy/Consumer"])
    assert mailer["lambda_x86_gb_second"] == pytest.approx(200 * 0.020 * 2 * SECONDS)
    assert mailer["lambda_x86_warm_gb_second"] == pytest.approx(2 * 2 * SECONDS)
    assert "custom.email" in parts["Far/Copy/Consumer"].notes[-1]


def test_a_copy_of_an_item_that_just_fills_its_units_takes_no_more(bill_for):
    parts = bill_for(changes_per_second=0.1, item_size=3 * 1024)
    assert quantities(parts["Far/Copy"])["Writes"] == quantities(parts["Shop/Orders"])["Writes"]


def test_verdicts_are_changes_for_other_consumers_but_are_not_checked_again(parts):
    assert by_price(parts["Shop/Posts/Consumer"])["rekognition_image"] == pytest.approx(
        200 * SECONDS
    )
    assert quantities(parts["Shop/Posts/Log"])["Handler"] == pytest.approx(400 * 150 * SECONDS / GB)


def test_a_quiet_table_invokes_for_each_change_and_a_busy_one_for_each_batch(bill_for):
    def invocations(rate):
        return by_price(bill_for(changes_per_second=rate)["Far/Copy/Consumer"])["lambda_invocation"]

    assert invocations(0.01) == pytest.approx(0.01 * SECONDS, rel=0.01)
    assert invocations(100_000) == pytest.approx(1000 * SECONDS)


def test_kinesis_is_paid_for_by_the_table_the_stream_and_each_reader(parts):
    relay, reader = by_price(parts["Shop/Orders/Relay"]), by_price(parts["Shop/Orders/Relay/Log"])
    assert relay["kinesis_in_gb"] == pytest.approx(200 * 8 * 1024 * SECONDS / GB)
    assert relay["kinesis_week_gb_month"] == pytest.approx(
        reader["kinesis_fan_out_gb"] * 144 / HOURS
    )
    assert by_price(parts["Imports/Clicks"])["capture_unit"] == pytest.approx(400 * SECONDS)
    assert "needs 1.5 shards, and has 1" in parts["Imports/Clicked"].notes[0]


def test_writes_to_an_imported_table_are_the_consumers(parts):
    assert by_price(parts["Imports/Copying"])["write_unit"] == pytest.approx(400 * SECONDS)


@pytest.fixture
def cost(assembly):
    return lambda *words: CliRunner().invoke(main, ["cost", "--assembly", str(assembly), *words])


def test_the_command_prints_the_bill_and_what_it_leaves_out(cost):
    output = cost("--changes-per-second", "200", "--item-size", "2KB").output
    assert "200 changes and 0 reads a second, items of 2 KB" in output
    assert "  Writes: 1,051.2 million write units " in output
    assert "It is on demand; at a steady rate, provisioned is cheaper." in output
    assert "1 AWS::EC2::NatGateway" in output
    assert "only imports: legacy." in output


def test_the_command_does_not_wait_for_botocore(assembly):
    script = (
        "import sys; from stream_constructs.cli import main;"
        "main(standalone_mode=False); assert 'botocore' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, "cost", "--assembly", assembly], check=True)


def test_it_takes_stacks_a_file_of_prices_and_json(cost, tmp_path):
    (file := tmp_path / "prices.json").write_text('{"custom.email": 0.0001, "alarm_month": 0}')
    bill = json.loads(cost("Far", "--changes-per-second=2", f"--prices={file}", "--json").output)
    assert [part["path"] for part in bill["parts"]] == ["Far", "Far/Copy", "Far/Copy/Consumer"]
    lines = {line["price"]: line["dollars"] for line in bill["parts"][-1]["lines"]}
    assert (lines["custom.email"], lines["alarm_month"]) == pytest.approx((SECONDS * 0.0001, 0))
    assert bill["dollars"] == pytest.approx(sum(part["dollars"] for part in bill["parts"]))
    listed = cost("--list-prices", f"--prices={file}").output.splitlines()
    assert ["alarm_month", "0", "yours"] in map(str.split, listed)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--item-size=1MB"], "400KB at most"),
        (["--item-size=0"], "at least one byte"),
        (["--stored-size=50"], "needs a unit"),
        (["--table=Nothing"], "no table matches 'Nothing'; the app has"),
        (["Nothing"], "no stack matches"),
        (["--prices=absent.json"], "absent.json"),
    ],
)
def test_a_mistake_is_explained(cost, words, message):
    result = cost(*words)
    assert result.exit_code == 2
    assert message in result.output


@pytest.mark.parametrize(
    ("usage", "message"),
    [
        (Usage(price="sqs_requests"), "did you mean sqs_request?"),
        (Usage(price="event", count=-1), "count must be 0 or more"),
        (Usage(price="event", table="Shop/Orders"), "table is for read_unit and write_unit"),
        (Usage(price="read_unit", table=object()), "table"),
    ],
)
def test_a_wrong_footprint_is_refused_at_synthesis(stack, usage, message):
    class Wrong(Handler):
        def bind(self, binding):
            binding.uses(Footprint(usage=[usage]))

    with refused(message):
        StreamTable(stack, "Orders", table_props=table_props(), handler=Wrong())
