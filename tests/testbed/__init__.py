"""What the process tests and the benchmarks share. It needs only the standard library.

Nothing here starts a thread, and only `waiting` sleeps, so the rest can sit in a timed path.
"""

from typing import Any

type Json = dict[str, Any]
