"""Starts the service, and prints the link to it."""

import ipaddress
import logging
import os
import shutil
import signal
import socket
from urllib.parse import quote

import uvicorn

from hpcgen.errors import HpcgenError, UsageError
from hpcgen.runtime.stopping import SIGNALS
from hpcgen.web import app, schedulers
from hpcgen.web.options import ServeOptions
from hpcgen.web.workspace import Workspace

log = logging.getLogger(__name__)

_SHORTEST_TOKEN = 16
_CLOSING_SECONDS = 3  # that requests get to end


def serve(options: ServeOptions) -> None:
    """Answer requests until Ctrl-C or SIGTERM. The main thread calls this."""
    _check(options)
    os.umask(0o077)
    workspace = Workspace(options)
    token = workspace.token()
    service = app.create(workspace, token)
    with _listen(options) as listener:
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        if not ipaddress.ip_address(address).is_loopback:
            host = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else host
            log.warning(
                "Other machines can connect, and nothing is encrypted. Prefer an SSH tunnel."
            )
        if len(token) < _SHORTEST_TOKEN:
            log.warning("HPCGEN_TOKEN is short enough to be guessed. Unset it for a random one.")
        log.info("Uploads and jobs are in %s. Ctrl-C stops the server.", workspace.folder)
        log.info("Open http://%s:%d%s/#token=%s", host, port, options.prefix, quote(token, ""))

        config = uvicorn.Config(
            service,
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        # uvicorn raises the signal that stopped it again as it ends, so that must do nothing.
        for number in SIGNALS:
            signal.signal(number, lambda *_: None)
        uvicorn.Server(config).run([listener])


def _check(options: ServeOptions) -> None:
    for folder in options.data_dir:
        if not folder.is_dir():
            raise UsageError(f"--data-dir {folder} is not a folder. Check the path.")
    submitter = schedulers.BY_NAME[options.scheduler].submitter
    if not shutil.which(submitter):
        raise UsageError(
            f"--scheduler {options.scheduler} needs {submitter}, which is not on the PATH. Start "
            "the server on a login node."
        )
    if options.submit_options and options.scheduler == "local":
        raise UsageError("--submit-options is for sbatch or qsub. Add --scheduler slurm or pbs.")


def _listen(options: ServeOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        raise HpcgenError(
            f"Cannot listen on port {options.port} of {options.host}: {error.strerror}. "
            "Choose another --port, or --port 0 for any free one."
        ) from error
    # Its connections inherit this, and then do not hold back the end of a short answer.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
