"""A cloud, a robot and a bridge on loopback, each in a temporary directory of its own."""

import ssl
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from testbed import Json
from testbed.bridge import Setting

from .agent import Agent
from .cloud import Cloud
from .processes import Bridge, Simulator


class Rig:
    """Starts the parts that a test asks for, and stops them all at its end."""

    def __init__(self, home: Path, stack: ExitStack) -> None:
        self.home = home
        self._stack = stack

    def cloud(self, tls: ssl.SSLContext | None = None) -> Cloud:
        return self._stack.enter_context(closing(Cloud(tls)))

    def simulator(self, *options: str, speed: int = 100) -> Simulator:
        return self._stack.enter_context(closing(Simulator(self.home, speed, options)))

    def agent(self) -> Agent:
        return self._stack.enter_context(closing(Agent(self.home)))

    def bridge(self, cloud: Cloud, **settings: Setting) -> Bridge:
        """A bridge that is not started yet. See `write_settings` for the settings' names."""
        return self._stack.enter_context(closing(Bridge(self.home, cloud.url, settings)))

    def connected(self, cloud: Cloud, **settings: Setting) -> Bridge:
        """A bridge that has said hello and sent the robot's context."""
        bridge = self.bridge(cloud, **settings).start()
        cloud.expect(type="device_context")
        return bridge


def restart(bridge: Bridge, cloud: Cloud) -> Json:
    """Kills the bridge, forgets what the cloud has heard, and gives the next start's hello."""
    bridge.kill()
    cloud.messages.clear()
    bridge.start()
    return cloud.expect(type="hello")


@contextmanager
def new_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="a1-") as home, ExitStack() as stack:
        yield Rig(Path(home), stack)
