"""A stock botocore client and one of ours, and a call of each kind to make with both."""

import base64

from botocore.config import Config

from stream_constructs.sdk import create_client, new_session

ITEM = {
    "pk": {"S": 'é😀"\\'},
    "n": {"N": "12345678901234567890123456789012345678"},
    "b": {"B": "AP8="},
    "m": {"M": {"l": {"L": [{"BS": ["AQ=="]}, {"NULL": True}, {"BOOL": False}]}}},
}
KEY = {"pk": {"B": "AP8="}}


def clients(service, *, attempts=1, config=None, **options):
    retries = {"mode": "standard", "total_max_attempts": attempts}
    config = Config(retries=retries).merge(config or Config())
    return (
        new_session().create_client(service, config=config, **options),
        create_client(new_session(), service, config, **options),
    )


def with_bytes(value):
    """Turn the binary attributes of an event's items into the bytes that botocore uses."""
    match value:
        case {"B": str(text)}:
            return {"B": base64.b64decode(text)}
        case {"BS": list(texts)}:
            return {"BS": list(map(base64.b64decode, texts))}
        case dict():
            return {name: with_bytes(each) for name, each in value.items()}
        case list():
            return list(map(with_bytes, value))
    return value


def calls(table="orders", stream="arn:aws:kinesis:us-east-1:111111111111:stream/relay"):
    """Return the parameters and the answer of each operation, by its service and name."""
    statement = {"Statement": "SELECT * FROM orders WHERE pk = ?", "Parameters": [KEY["pk"]]}
    write = {table: [{"PutRequest": {"Item": ITEM}}, {"DeleteRequest": {"Key": KEY}}]}
    by_key, token = {"TableName": table, "Key": KEY}, {"ClientRequestToken": "t"}
    page = {"Items": [ITEM], "LastEvaluatedKey": KEY, "ConsumedCapacity": {"CapacityUnits": 0.5}}
    text = {"LanguageCode": "en"}
    refused = {"ErrorCode": "InternalFailure", "ErrorMessage": "no"}
    attributes = {
        "kind": {"DataType": "String", "StringValue": "a b+c"},
        "raw": {"DataType": "Binary", "BinaryValue": b"\xff\xfe"},
    }
    iterator = "arn:aws:dynamodb:us-east-1:111111111111:table/orders/stream/2026|1|AAAA"
    return {
        ("comprehend", "BatchDetectDominantLanguage"): (
            {"TextList": ["é"]},
            {"ResultList": [{"Index": 0, "Languages": [{"Score": 0.5}]}], "ErrorList": []},
        ),
        ("comprehend", "DetectPiiEntities"): (text | {"Text": "a"}, {"Entities": []}),
        ("comprehend", "DetectToxicContent"): (
            text | {"TextSegments": [{"Text": "a"}]},
            {"ResultList": [{"Toxicity": 0.25, "Labels": []}]},
        ),
        ("dynamodb", "BatchExecuteStatement"): (
            {"Statements": [statement]},
            {"Responses": [{"Item": ITEM}]},
        ),
        ("dynamodb", "BatchGetItem"): (
            {"RequestItems": {table: {"Keys": [KEY]}}},
            {"Responses": {"orders": [ITEM]}, "UnprocessedKeys": {"orders": {"Keys": [KEY]}}},
        ),
        ("dynamodb", "BatchWriteItem"): ({"RequestItems": write}, {"UnprocessedItems": write}),
        ("dynamodb", "DeleteItem"): (by_key, {}),
        ("dynamodb", "ExecuteStatement"): (statement, page),
        ("dynamodb", "ExecuteTransaction"): (token | {"TransactStatements": [statement]}, {}),
        ("dynamodb", "GetItem"): (by_key, {"Item": ITEM, "ConsumedCapacity": None}),
        ("dynamodb", "PutItem"): ({"TableName": table, "Item": ITEM}, {"Attributes": ITEM}),
        ("dynamodb", "Query"): ({"TableName": table, "ExclusiveStartKey": KEY}, page),
        ("dynamodb", "Scan"): ({"TableName": table, "Limit": 1, "ConsistentRead": True}, page),
        ("dynamodb", "TransactGetItems"): (
            {"TransactItems": [{"Get": by_key}]},
            {"Responses": [{"Item": ITEM}]},
        ),
        ("dynamodb", "TransactWriteItems"): (
            token
            | {"TransactItems": [{"Delete": by_key}, {"Put": {"TableName": "t", "Item": ITEM}}]},
            {},
        ),
        ("dynamodb", "UpdateItem"): (by_key | {"ExpressionAttributeValues": ITEM}, {}),
        ("dynamodbstreams", "GetRecords"): (
            {"ShardIterator": iterator},
            {"Records": [{"dynamodb": {"Keys": KEY, "ApproximateCreationDateTime": 1.7e9}}]},
        ),
        ("events", "PutEvents"): (
            {"Entries": [{"Source": "shop", "Detail": '{"é":1}'}]},
            {"FailedEntryCount": 1, "Entries": [refused]},
        ),
        ("firehose", "PutRecordBatch"): (
            {"DeliveryStreamName": "rows", "Records": [{"Data": b"\xff\n"}]},
            {"FailedPutCount": 1, "RequestResponses": [refused]},
        ),
        ("kinesis", "PutRecords"): (
            {"StreamARN": stream, "Records": [{"Data": b"\xff", "PartitionKey": 'é"'}] * 2},
            {"FailedRecordCount": 1, "Records": [refused]},
        ),
        ("sns", "PublishBatch"): (
            {
                "TopicArn": "arn:aws:sns:us-east-1:111111111111:news.fifo",
                "PublishBatchRequestEntries": [
                    {"Id": "0", "Message": '{"a":"b&c=%20 é"}', "MessageAttributes": attributes},
                    {"Id": "1", "Message": "m", "MessageGroupId": "g"},
                ],
            },
            b'<PublishBatchResponse xmlns="http://sns.amazonaws.com/doc/2010-03-31/">'
            b"<PublishBatchResult><Failed><member><Id>0</Id><Code>A</Code><Message>&lt;</Message>"
            b"<SenderFault>true</SenderFault></member><member><Id>2</Id><Code>B</Code><Message/>"
            b"<SenderFault>false</SenderFault></member></Failed>"
            b"<Successful><member><Id>1</Id><MessageId>m</MessageId></member></Successful>"
            b"</PublishBatchResult><ResponseMetadata><RequestId>r</RequestId></ResponseMetadata>"
            b"</PublishBatchResponse>",
        ),
    }
