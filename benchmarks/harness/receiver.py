"""Starting the receiver, and asking it what has arrived."""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import cycle
from typing import Any

import requests
import trustme

from benchmarks.harness.events import SECRET
from benchmarks.harness.rig import InvalidRound, Rig, http, python
from tests.support.waiting import free_port


class Receiver:
    def __init__(
        self, rig: Rig, latency: float = 0, fail_every: int = 0, tls: bool = False, origins: int = 1
    ):
        self.rig, self.ca_file, pem = rig, "", None
        if tls:
            authority = trustme.CA()
            self.ca_file, pem = str(rig.dir / "ca.pem"), str(rig.dir / "receiver.pem")
            authority.cert_pem.write_to_path(self.ca_file)
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        self.control = free_port()
        options = {"origins": origins, "control": self.control, "pem": pem}
        options |= {"latency": latency, "fail_every": fail_every}
        rig.serve(python("benchmarks.harness.receiver_process", json.dumps(options)), self.control)
        ports = http.get(f"http://127.0.0.1:{self.control}/ports").json()["ports"]
        self.origins = [f"{'https' if tls else 'http'}://127.0.0.1:{port}" for port in ports]
        self.url = self.origins[0]
        rig.env |= {"BENCH_ORIGINS": " ".join(self.origins), "BENCH_CA": self.ca_file}

    def destinations(self, names: Iterable[str], more: str = "") -> str:
        """Hookline's settings for sending here. The destinations take the origins in turn."""
        more += f'\nca_file = "{self.ca_file}"' if self.ca_file else ""
        return "".join(
            f'[destinations.{name}]\nurl = "{origin}/{name}"\nsecrets = ["{SECRET}"]\n{more}\n'
            for name, origin in zip(names, cycle(self.origins))
        )

    def wait_for(self, count: int) -> int:
        """Returns, as soon as `count` events have been delivered, how many have."""

        def ask() -> Any:
            with suppress(requests.Timeout):
                return http.get(f"http://127.0.0.1:{self.control}/{count}", timeout=2).json()

        return int(self.rig.until(ask, f"{count:,} events to arrive", interval=0)["count"])

    def hanging(self) -> int:
        return int(http.get(f"http://127.0.0.1:{self.control}/0").json()["hanging"])

    def check(self, count: int) -> None:
        """Returns once exactly `count` well-signed events have been delivered."""
        self.wait_for(count)
        seen = http.get(f"http://127.0.0.1:{self.control}/0").json()
        if seen["count"] != count or seen["badly_signed"]:
            raise InvalidRound(
                f"{seen['count']} events arrived of {count}, {seen['badly_signed']} badly signed"
            )

    def log(self, count: int) -> dict[str, Any]:
        """All that it saw, after the same check."""
        self.check(count)
        return dict(http.get(f"http://127.0.0.1:{self.control}/log").json())
