"""Serves a project: the pages, the REST API and the scheduler, until it is stopped."""

import secrets
import socket
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from urllib.parse import quote

import uvicorn

from outfall import library
from outfall.errors import SpecError
from outfall.jobs.home import find_home
from outfall.library.publishing import Env
from outfall.web import pages
from outfall.web.api import create_api
from outfall.web.guard import Guard
from outfall.web.service.jobs import Jobs
from outfall.web.service.site import Site

_ANY_ADDRESS = ("0.0.0.0", "::")
_SECONDS_TO_CLOSE = 3


def serve(
    folder: Path,
    *,
    host: str,
    port: int,
    token: str | None,
    allowed_hosts: Collection[str],
    env: Env,
    announce: Callable[[str], None],
) -> None:
    """`announce` gets the link. It holds the token only if that was made up here."""
    site = Site(folder, env)
    # A wrong OUTFALL_HOME stops it here, and not on every page.
    find_home(site.root)
    listener = _listening(host, port)
    jobs = Jobs(site)
    app = create_api(site, jobs)
    pages.mount(app, site, jobs)
    secret = token or secrets.token_urlsafe(24)
    config = uvicorn.Config(
        Guard(app, secret, [host, *allowed_hosts]),
        # An access log would hold the link's token.
        access_log=False,
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_CLOSE,
    )
    stop = threading.Event()
    scheduler = threading.Thread(
        target=lambda: library.run_scheduler(folder=site.root, env=env, stop=stop)
    )
    with listener:
        announce(_link(host, listener.getsockname()[1], None if token else secret))
        try:
            _Server(config, scheduler).run([listener])
        finally:
            stop.set()
            jobs.close()
            if scheduler.is_alive():
                scheduler.join()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, scheduler: threading.Thread) -> None:
        super().__init__(config)
        self._scheduler = scheduler

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # Not sooner: NiceGUI's start lists every object, which can break another thread's tuple().
        self._scheduler.start()


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise SpecError(
            f"Port {port} on {host} cannot be used: {reason}. Choose another with --port."
        ) from None


def _link(host: str, port: int, token: str | None) -> str:
    name = "127.0.0.1" if host in _ANY_ADDRESS else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}/" + (f"?token={quote(token)}" if token else "")
