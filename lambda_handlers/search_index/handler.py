from lambda_handlers.search_index.index import Index
from lambda_handlers.search_index.mirror import CONCURRENCY, mirror
from lambda_handlers.search_index.reader import IndexReader
from lambda_handlers.search_index.signed_http import SignedHttp
from stream_constructs.recipes.search_index.settings import SearchIndexSettings
from stream_constructs.runtime import Batch, each_batch
from stream_constructs.sdk import new_session

settings = SearchIndexSettings.from_environment()
http = SignedHttp(new_session(), settings.endpoint, settings.arn, connections=CONCURRENCY)
index = Index(http.request, settings.index, settings.mappings, settings.index_settings)


@each_batch
def write(batch: Batch) -> None:
    mirror(batch, index, settings.selection)


handler = IndexReader(http.request, settings.index).serving(write)
