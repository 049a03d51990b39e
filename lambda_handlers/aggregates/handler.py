from lambda_handlers.aggregates.aggregator import Aggregator
from lambda_handlers.aggregates.reader import TotalsReader
from lambda_handlers.aggregates.row_store import CONCURRENCY
from stream_constructs.recipes.aggregates.settings import AggregatesSettings
from stream_constructs.runtime import each_batch
from stream_constructs.sdk import services, sink_client

settings = AggregatesSettings.from_environment()
dynamodb = sink_client(services.DYNAMODB, connections=CONCURRENCY)

handler = TotalsReader(settings, dynamodb).serving(each_batch(Aggregator(settings, dynamodb).apply))
