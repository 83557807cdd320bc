"""A running sandbox's firewall and ports. A named sandbox remembers the changes."""

import json
from typing import Any, cast

from . import _library
from ._records import Denial, Forward, Rule


class Network:
    """A rule is [in:]TARGET[:PORT[-PORT]][/tcp|/udp], such as "*.example.com:443"."""

    def __init__(self, name: str):
        self._name = name

    def allow(self, rule: str) -> None:
        """Before all other rules. Whatever the guest can read, it can send there."""
        _library.call("allow", self._name, rule)

    def deny(self, rule: str) -> None:
        """Before all other rules. The connections that it covers end."""
        _library.call("deny", self._name, rule)

    def remove_rule(self, rule: str) -> None:
        _library.call("remove_rule", self._name, rule)

    def rules(self) -> list[Rule]:
        return cast(list[Rule], self._ask("net-list")["rules"])

    def denials(self) -> list[Denial]:
        """What the firewall has refused so far."""
        return cast(list[Denial], self._ask("net-denials")["denials"])

    def set_enabled(self, enabled: bool) -> None:
        """False ends every connection, and refuses new ones."""
        _library.call("switch_network", self._name, _library.number("enabled", bool(enabled)))

    def forward(
        self, guest_port: int, host_port: int = 0, *, bind: str = "127.0.0.1", udp: bool = False
    ) -> int:
        """Opens a port of the host that leads to the guest's, and returns it. 0 picks one."""
        forward = f"{bind}:{host_port}:{guest_port}/{'udp' if udp else 'tcp'}"
        return _library.call("add_forward", self._name, forward)

    def remove_forward(self, host_port: int, *, udp: bool = False) -> None:
        _library.call("remove_forward", self._name, f"{host_port}/{'udp' if udp else 'tcp'}")

    def forwards(self) -> list[Forward]:
        return cast(list[Forward], self._ask("forward-list")["forwards"])

    def _ask(self, request: str) -> Any:
        return _library.call_for_json("request", self._name, json.dumps({"request": request}))
