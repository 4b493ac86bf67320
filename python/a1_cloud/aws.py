"""DynamoDB and API Gateway, as the template sets them up."""

import os
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config

from .admission import Catalog
from .cloud import Cloud
from .delivery import Gone, Post
from .store import ROBOT, Item
from .types import Callbacks, Json

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

# So that no one partition of an index takes the whole fleet's writes.
SHARDS = 8
# A handler has 29 s, and the robot repeats what fails.
CONFIG = Config(connect_timeout=2, read_timeout=4, retries={"mode": "standard", "max_attempts": 3})


class DynamoStore:
    def __init__(self, table: str, client: DynamoDBClient | None = None) -> None:
        self._table = table
        self._client = client or boto3.client("dynamodb", config=CONFIG)

    def get(self, device_id: str, key: str) -> Item | None:
        found = self._client.get_item(
            TableName=self._table,
            Key={"device_id": {"S": device_id}, "record": {"S": key}},
            ConsistentRead=True,
        ).get("Item")
        if found is None:
            return None
        return Item(
            zlib.decompress(found["body"]["B"]).decode(),
            found["version"]["S"],
            int(found["expires_at"]["N"]) * 1000 if "expires_at" in found else None,
            int(found["due_at_ms"]["N"]) if "due_at_ms" in found else None,
            "open_record" in found,
        )

    def put(self, device_id: str, key: str, item: Item, replaces: str | None) -> bool:
        fields: Json = {
            "device_id": {"S": device_id},
            "record": {"S": key},
            "body": {"B": zlib.compress(item.text.encode())},
            "version": {"S": item.version},
        }
        shard = {"N": str(zlib.crc32(device_id.encode()) % SHARDS)}
        if item.expires_at_ms is not None:
            fields["expires_at"] = {"N": str(item.expires_at_ms // 1000)}
        if item.due_at_ms is not None:
            fields["due_at_ms"] = {"N": str(item.due_at_ms)}
            fields["due_shard"] = shard
        if key == ROBOT:
            fields["fleet_shard"] = shard
        if item.is_open:
            fields["open_record"] = {"S": key}
        values: Json = {":new": fields["version"]} | ({":old": {"S": replaces}} if replaces else {})
        unchanged = "version = :old" if replaces else "attribute_not_exists(version)"
        try:
            self._client.put_item(
                TableName=self._table,
                Item=fields,
                # The client repeats a write whose answer was lost, and that is no conflict.
                ConditionExpression=f"{unchanged} OR version = :new",
                ExpressionAttributeValues=values,
            )
        except self._client.exceptions.ConditionalCheckFailedException:
            return False
        return True

    def open_keys(self, device_id: str) -> list[str]:
        values = {":id": {"S": device_id}}
        found = self._query("open", "device_id = :id", values, ConsistentRead=True)
        return [it["record"]["S"] for it in found]

    def due(self, now_ms: int) -> list[tuple[str, str]]:
        condition = "due_shard = :shard AND due_at_ms <= :now"
        shards = ({":shard": {"N": str(it)}, ":now": {"N": str(now_ms)}} for it in range(SHARDS))
        found = (it for values in shards for it in self._query("due", condition, values))
        return [(it["device_id"]["S"], it["record"]["S"]) for it in found]

    def robots(self) -> list[tuple[str, str]]:
        condition = "fleet_shard = :shard"
        shards = ({":shard": {"N": str(it)}} for it in range(SHARDS))
        found = (it for values in shards for it in self._query("fleet", condition, values))
        return [(it["device_id"]["S"], zlib.decompress(it["body"]["B"]).decode()) for it in found]

    def _query(self, index: str, condition: str, values: Json, **options: Any) -> Iterator[Json]:
        for page in self._client.get_paginator("query").paginate(
            TableName=self._table,
            IndexName=index,
            KeyConditionExpression=condition,
            ExpressionAttributeValues=values,
            **options,
        ):
            yield from page["Items"]


def gateway_post(callback_url: str) -> Post:
    """`callback_url` is the stage's address, with `https://`."""
    client = boto3.client("apigatewaymanagementapi", endpoint_url=callback_url, config=CONFIG)

    def post(connection: str, text: str) -> None:
        try:
            client.post_to_connection(ConnectionId=connection, Data=text.encode())
        except client.exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] == 410:
                raise Gone from error
            raise

    return post


def from_environment(
    callbacks: Callbacks | None = None, catalog: Catalog | None = None, allow_guests: bool = False
) -> Cloud:
    """Reads `A1_TABLE` and `A1_CALLBACK_URL`."""
    store = DynamoStore(os.environ["A1_TABLE"])
    return Cloud(
        store,
        gateway_post(os.environ["A1_CALLBACK_URL"]),
        callbacks,
        catalog,
        allow_guests=allow_guests,
    )
