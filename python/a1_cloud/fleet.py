"""What an operator does with many robots. The rules are in the Rust core."""

import json
import logging
from collections.abc import Iterable, Sequence

from . import _core
from .admission import Catalog
from .delivery import Delivery
from .questions import Questions
from .records import TOKEN
from .rotations import Rotations
from .store import ROBOT
from .tokens import require_id
from .types import Coverage, FleetView, Json, Member, Mode, Recording, Rotation

log = logging.getLogger("a1_cloud")

# So that a rollout to a large fleet does not keep the next tick from repeating a cancel.
CHORES_PER_TICK = 200


class Fleet:
    def __init__(self, delivery: Delivery, catalog: Catalog) -> None:
        self._delivery, self._records, self._catalog = delivery, delivery.records, catalog
        self._rotations, self._questions = Rotations(delivery), Questions(delivery)

    def configure(
        self,
        robots: Iterable[str],
        version: int,
        vocabulary: str = "",
        *,
        mode: Mode | None = None,
        disabled: Sequence[str] = (),
        check: bool = True,
    ) -> None:
        """Sets the whole configuration of these robots. A ValueError means that none was changed.

        Without `check`, a vocabulary that the cloud's catalog refuses is sent all the same.
        """
        if isinstance(robots, str) or isinstance(disabled, str):
            raise TypeError("robots, disabled: expected a list of names, not one text")
        fields = {
            "version": version,
            "vocabulary": vocabulary,
            "mode": mode,
            "disabled": list(disabled),
        }
        configuration, chosen = _core.Configuration(json.dumps(fields)), list(robots)
        if check:
            configuration.check_names(self._catalog.native)
        for device_id in chosen:
            require_id(device_id)
            try:
                configuration.check_for(self._records.robot(device_id))
            except ValueError as error:
                raise ValueError(f"{device_id!r}: {error}") from None
        for device_id in chosen:
            self._delivery.change_robot(device_id, configuration.set_for)

    def robots(self) -> list[str]:
        """Those that have connected, or have been given a configuration."""
        return sorted(device_id for device_id, _ in self._records.store.robots())

    def view(self) -> FleetView:
        fields = json.loads(_core.fleet_view(self._records.store.robots()))
        fields["robots"] = [Member(**it) for it in fields["robots"]]
        fields["coverage"] = {name: Coverage(**it) for name, it in fields["coverage"].items()}
        return FleetView(**fields)

    def rotate_token(self, device_id: str) -> None:
        """The robot gets a new token when it is online. The old one works until that connects."""
        self._rotations.begin(device_id)

    def rotation(self, device_id: str) -> Rotation:
        return self._rotations.state(device_id)

    def workflow_status(
        self, device_id: str, workflow_id: str, timeout_s: float = 20
    ) -> Json | None:
        """The robot's own word on a workflow, finished or not. None if it does not know it."""
        return self._questions.workflow_status(device_id, workflow_id, timeout_s)

    def fetch_recording(
        self, device_id: str, name: str | None = None, timeout_s: float = 20
    ) -> Recording:
        """Without `name`, the robot saves a new one. `timeout_s` is for each part."""
        return self._questions.recording(device_id, name, timeout_s)

    def hear(self, device_id: str, message: _core.Message, body: str, is_new: bool) -> None:
        """For `Cloud.handle`. `is_new` says that the message's connection is."""
        self._rotations.hear(device_id, message, is_new)
        self._questions.hear(device_id, message, body)

    def tick(self, due: list[tuple[str, str]]) -> None:
        """For `Cloud.tick`, with the device id and key of each record that is due."""
        for device_id, key in due[:CHORES_PER_TICK] if self._delivery.post else []:
            try:
                if key == ROBOT:
                    self._delivery.change_robot(device_id, lambda _: None)
                elif key == TOKEN:
                    self._rotations.advance(device_id)
                else:
                    self._questions.send(device_id, key)
            except Exception:
                log.exception("%r, %r: left for the next tick", device_id, key)
