"""The template's three Lambda functions."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Protocol

import callbacks

from a1_cloud import Callbacks, Cloud, Json, aws, tokens

TICK_S = 5
CALLBACK_THREADS = 16
# The timer is started once a minute, with a time-out of 85 s.
STOP_AT_REMAINING_MS = 30_000


class Context(Protocol):
    def get_remaining_time_in_millis(self) -> int: ...


@cache
def _cloud() -> Cloud:
    return aws.from_environment(Callbacks.of(callbacks))


@cache
def _token_store() -> aws.DynamoStore:
    return aws.DynamoStore(os.environ["A1_TABLE"])


def authorizer(event: Json, context: Context) -> Json:
    return tokens.authorize(_token_store(), event)


def handler(event: Json, context: Context) -> Json:
    return _cloud().handle(event)


def timer(event: Json, context: Context) -> None:
    """A schedule fires once a minute at most, which is too long for a lost cancel."""
    with ThreadPoolExecutor(CALLBACK_THREADS) as threads:
        _cloud().tick(threads)
        while context.get_remaining_time_in_millis() > STOP_AT_REMAINING_MS:
            time.sleep(TICK_S)
            _cloud().tick(threads)
