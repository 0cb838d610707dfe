"""Joins the Ray cluster that is up, or starts a private one that contacts nothing."""

import logging
import os
import socket
from contextlib import suppress
from unittest import mock
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, services

from fusion.errors import FusionError

_PRIVATE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # On Linux too, this binds to loopback and skips looking for a route to the internet.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_SECONDS_TO_ANSWER = 10

log = logging.getLogger(__name__)


def connect() -> None:
    """Ray stays up for the later stages, and stops when this process exits."""
    if ray.is_initialized():
        return
    # `ray job submit` sets RAY_ADDRESS. `ray start` leaves its address in a file, which outlives
    # a cluster that was killed.
    asked = os.environ.get("RAY_ADDRESS")
    address = asked
    if asked in (None, "", "auto"):
        with suppress(ConnectionError):
            address = services.get_ray_address_from_environment(None, None)
    if address and _answers(address):
        log.info("Joining the Ray cluster at %s.", address)
        ray.init(address, logging_level=logging.ERROR)
    elif asked and asked != "local":
        raise FusionError(
            f"No Ray cluster answers at {asked}. Set RAY_ADDRESS=local to start a local one."
        )
    else:
        _start_private()


def _answers(address: str) -> bool:
    """Ray itself would keep trying a dead address for many minutes."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if not url.port:
            return False
        socket.create_connection((url.hostname, url.port), _SECONDS_TO_ANSWER).close()
    except OSError, ValueError:
        return False
    return True


def _start_private() -> None:
    log.info("Starting Ray on this machine.")
    os.environ.update(_PRIVATE_ENVIRONMENT)
    ray_constants.ENABLE_RAY_CLUSTER = False  # read from the environment when Ray was imported
    # With the dashboard off, its process runs only the usage module, which probes the clouds'
    # metadata addresses whatever the settings say. Ray has no switch for it, so it is not started.
    with mock.patch.object(node.Node, "start_api_server"):
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR)
