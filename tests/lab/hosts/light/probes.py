"""The stand-in kubelet's HTTP probes of static pods. Like the real ones, they are anonymous, and trust any certificate."""

import ssl
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.request import urlopen

TRUST_ALL = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
TRUST_ALL.check_hostname = False
TRUST_ALL.verify_mode = ssl.CERT_NONE


@dataclass
class History:
    has_started: bool = False
    is_passing: bool = False
    # When it last passed, or else when it was first probed.
    since: float = field(default_factory=time.monotonic)


histories: dict[str, History] = {}


def passes(container: dict[str, Any], address: str) -> bool:
    probe = container.get("livenessProbe", {}).get("httpGet")
    if not probe:
        return True
    ports = {port.get("name"): port["containerPort"] for port in container.get("ports", [])}
    host = probe.get("host", address)
    host = f"[{host}]" if ":" in host else host
    url = f"{probe.get('scheme', 'HTTP').lower()}://{host}:{ports.get(probe['port'], probe['port'])}{probe['path']}"
    try:
        urlopen(url, context=TRUST_ALL, timeout=5).close()
    except OSError:
        return False
    return True


def must_restart(key: str, container: dict[str, Any], address: str) -> bool:
    """Probes the container once, and says whether it has now failed for as long as its manifest allows."""
    history = histories.setdefault(key, History())
    history.is_passing = passes(container, address)
    if history.is_passing:
        history.has_started, history.since = True, time.monotonic()
        return False
    probe = container["livenessProbe"]
    if not history.has_started:
        probe = container.get("startupProbe", probe)
    if time.monotonic() - history.since < probe.get("failureThreshold", 3) * probe.get("periodSeconds", 10):
        return False
    del histories[key]
    return True


def is_passing(key: str) -> bool:
    return key in histories and histories[key].is_passing
