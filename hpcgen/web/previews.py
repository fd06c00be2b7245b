"""The short commands that answer the page at once: an inspection, a forecast and the example."""

import asyncio
import contextlib
import json
import os
import signal
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

from hpcgen.web import example, wording
from hpcgen.web.invocations import HPCGEN, PREFIX, Invocation
from hpcgen.web.refusals import Refusal
from hpcgen.web.sources import Sources
from hpcgen.web.uploads import EXAMPLE, Uploads
from hpcgen.web.workspace import Workspace

MOST_SECONDS = 90
AT_ONCE = 2

IsAbandoned = Callable[[], Awaitable[bool]]  # returns whether whoever asked has left


class _Printed(NamedTuple):
    out: str
    errors: str


class Previews:
    """Runs the page's short commands on the server's own machine, whatever the scheduler."""

    def __init__(self, workspace: Workspace, uploads: Uploads, sources: Sources) -> None:
        self._workspace = workspace
        self._uploads = uploads
        self._sources = sources
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def inspect(self, command: str, invocation: Invocation, is_abandoned: IsAbandoned) -> Any:
        """Return what hpcgen inspect finds, in the words of a command's form."""
        printed = await self._invoke(command, invocation, ["--json"], is_abandoned)
        found = json.loads(printed.out)
        for trait in found.get("traits", ()):
            trait["problem"] = trait["problem"] and wording.reworded(trait["problem"], command)
        return found

    async def forecast(
        self, command: str, invocation: Invocation, is_abandoned: IsAbandoned
    ) -> Any:
        """Return the lines of a dry run by their headings, and its warnings."""
        more = [f"--out={PREFIX}", "--dry-run", "--quiet"]
        printed = await self._invoke(command, invocation, more, is_abandoned)
        lines = (line.partition(":") for line in printed.out.splitlines())
        return {
            "forecast": {
                heading: wording.reworded(text.strip(), command) for heading, _, text in lines
            },
            "warnings": wording.warnings(printed.errors, command),
            "command_line": invocation.command_line,
        }

    async def add_example(self, is_abandoned: IsAbandoned) -> list[str]:
        """Return the IDs of the example's uploads, which are made unless they are all there."""
        uploads = await asyncio.to_thread(self._uploads.all)
        present = {upload.name: upload.id for upload in uploads if upload.batch == EXAMPLE}
        if present.keys() >= set(example.FILES):
            return list(present.values())
        async with self._folder() as folder:
            for arguments in example.SIMULATIONS:
                await _run([*arguments, "--quiet"], folder, is_abandoned)
            await asyncio.to_thread(example.write_traits, folder)
            for name in set(example.FILES) - present.keys():
                present[name] = await asyncio.to_thread(self._uploads.adopt, folder / name)
        return list(present.values())

    async def _invoke(
        self, command: str, invocation: Invocation, more: list[str], is_abandoned: IsAbandoned
    ) -> _Printed:
        async with self._folder() as folder:
            await asyncio.to_thread(invocation.link_into, folder, self._sources)
            try:
                return await _run([*invocation.arguments, *more], folder, is_abandoned)
            except Refusal as refusal:
                advice = wording.advice(refusal.detail, command, invocation)
                raise Refusal(refusal.status_code, advice["text"], advice["field"]) from None

    @contextlib.asynccontextmanager
    async def _folder(self) -> AsyncIterator[Path]:
        async with self._turns:
            with tempfile.TemporaryDirectory(
                prefix="preview-", dir=self._workspace.previews
            ) as name:
                yield Path(name)


async def _run(arguments: list[str], folder: Path, is_abandoned: IsAbandoned) -> _Printed:
    """Run hpcgen, and raise if it fails, takes too long, or is no longer wanted."""
    pipe, silent = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *HPCGEN,
        *arguments,
        cwd=folder,
        stdin=silent,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
    )
    ending = asyncio.create_task(process.communicate())
    deadline = time.monotonic() + MOST_SECONDS
    try:
        while not (await asyncio.wait([ending], timeout=0.3))[0]:
            if time.monotonic() > deadline or await is_abandoned():
                raise Refusal(504, "These files take too long to look through. A job can use them.")
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await ending
    printed = _Printed(*(text.decode(errors="replace") for text in ending.result()))
    if process.returncode:
        raise Refusal(422, wording.error_in(printed.errors) or "The check ended with no message.")
    return printed
