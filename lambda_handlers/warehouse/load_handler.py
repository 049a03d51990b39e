from lambda_handlers.warehouse.database import Database
from lambda_handlers.warehouse.load import FileLoader
from lambda_handlers.warehouse.reader import RowReader
from stream_constructs.recipes.warehouse.settings import LoadSettings
from stream_constructs.sdk import services, sink_client

settings = LoadSettings.from_environment()
# The Data API cancels a statement after 45 seconds, and its answer is worth waiting for.
data_api = sink_client(
    services.RDS_DATA, region=settings.cluster_arn.split(":")[3], read_timeout=50
)

loader = FileLoader(sink_client(services.S3), data_api, settings)

handler = RowReader(Database(data_api, settings), settings).serving(loader.handle)
