"""The service's addresses. docs/serve.md lists them."""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from starlette.types import ASGIApp

from hpcgen import __version__
from hpcgen.web import catalogue, downloads, forms, guards, refusals, tus
from hpcgen.web.catalogue import COMMANDS
from hpcgen.web.invocations import Invocation
from hpcgen.web.jobs import MOST_JOBS, Jobs
from hpcgen.web.previews import Previews
from hpcgen.web.refusals import Refusal
from hpcgen.web.sources import Sources
from hpcgen.web.supervisor import Supervisor
from hpcgen.web.uploads import Uploads
from hpcgen.web.workspace import Workspace

_STATIC = Path(__file__).with_name("static")


class JobRequest(BaseModel):
    command: str
    options: dict[str, Any] = {}

    def known_command(self) -> str:
        if self.command not in COMMANDS:
            raise Refusal(422, f"The command must be one of: {', '.join(COMMANDS)}.")
        return self.command

    def invocation(self, sources: Sources) -> Invocation:
        return Invocation.of(self.command, COMMANDS[self.known_command()], self.options, sources)


def create(workspace: Workspace, token: str) -> ASGIApp:
    """Return the whole service."""
    uploads = Uploads(workspace)
    sources = Sources(workspace, uploads)
    jobs = Jobs(workspace, uploads)

    @contextlib.asynccontextmanager
    async def supervised(app: FastAPI) -> AsyncIterator[None]:
        supervisor = Supervisor(workspace, uploads, sources, jobs)
        supervisor.start()
        yield
        await asyncio.to_thread(supervisor.close)

    # FastAPI's own pages of documentation load from the network.
    app = FastAPI(
        title="hpcgen", version=__version__, lifespan=supervised, docs_url=None, redoc_url=None
    )
    app.include_router(tus.Storage(uploads, jobs.require_unused).router())
    app.include_router(_job_routes(jobs, sources, token), prefix="/api/jobs", tags=["Jobs"])
    app.include_router(_page_routes(workspace, uploads, sources), prefix="/api", tags=["The page"])
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.get("/", include_in_schema=False)(lambda: FileResponse(_STATIC / "index.html"))
    for kind in Refusal, RequestValidationError, OSError, sqlite3.OperationalError:
        app.add_exception_handler(kind, _error_response)

    schema = app.openapi()  # which FastAPI keeps, with these changes
    schema["components"]["schemas"]["JobRequest"] = catalogue.job_schema()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    return guards.Guards(tus.Extensions(app, uploads), token, workspace.options.prefix)


def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, OSError | sqlite3.Error):
        error = refusals.of_storage(error)
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = Refusal(
            422, f"In the request's {' '.join(map(str, first['loc']))}: {first['msg']}."
        )
    assert isinstance(error, Refusal)
    return guards.refusing(error)


def _job_routes(jobs: Jobs, sources: Sources, token: str) -> APIRouter:
    router = APIRouter()

    @router.post("", status_code=201)
    def submit(job: JobRequest) -> dict[str, str]:
        """Queue a job. Its options have their Python names."""
        return {"id": jobs.submit(job.command, job.options, job.invocation(sources))}

    @router.get("")
    def list_jobs(limit: int = Query(MOST_JOBS, ge=0, le=MOST_JOBS)) -> JSONResponse:
        """List the jobs, the newest first."""
        return JSONResponse(jobs.listing(limit))

    @router.get("/{job_id}")
    def describe(job_id: str) -> JSONResponse:
        """Give a job's state, progress, error and files."""
        return JSONResponse(jobs.describe(job_id) | {"key": guards.key_to_files(token, job_id)})

    @router.delete("/{job_id}")
    def cancel_or_delete(job_id: str) -> dict[str, str]:
        """Cancel a job, or delete one that has ended."""
        return {"id": job_id, "state": jobs.cancel_or_delete(job_id)}

    @router.post("/{job_id}/cancel")
    def cancel(job_id: str) -> dict[str, str]:
        """Cancel a job, and leave alone one that has ended."""
        jobs.cancel(job_id)
        return {"id": job_id, "state": jobs.describe(job_id)["state"]}

    @router.post("/{job_id}/resume")
    def resume(job_id: str) -> dict[str, str]:
        """Go on with a cancelled or failed job, from the work that it has saved."""
        jobs.resume(job_id)
        return {"id": job_id, "state": "queued"}

    @router.get("/{job_id}/files/{name}")
    def download(job_id: str, name: str) -> FileResponse:
        """Give one of a job's files."""
        path = jobs.results(job_id).get(name)
        if not path or not path.is_file():
            raise Refusal(404, "The job has no such file.")
        return downloads.one(path)

    @router.get("/{job_id}/archive")
    def download_all(job_id: str) -> Response:
        """Give all of a job's files, as a zip archive."""
        return downloads.archive(job_id, list(jobs.results(job_id).values()))

    return router


def _page_routes(workspace: Workspace, uploads: Uploads, sources: Sources) -> APIRouter:
    router = APIRouter()
    previews = Previews(workspace, uploads, sources)
    options = workspace.options

    @router.get("/forms")
    def describe_forms() -> JSONResponse:
        """Give the analyses that the page offers, and their fields."""
        return JSONResponse(forms.as_json())

    @router.get("/files")
    def list_files() -> JSONResponse:
        """List the uploads, with the room that is left and how long files are kept."""
        listed = list(map(uploads.as_json, uploads.all()))
        limits = {"room": workspace.room(), "quota": options.quota, "keep_days": options.keep_days}
        server = {"scheduler": options.scheduler, "has_data_folders": bool(options.data_dir)}
        return JSONResponse({"uploads": listed, **limits, **server})

    @router.get("/data")
    def list_data(folder: str | None = None) -> JSONResponse:
        """List the data folders, or what is in one."""
        return JSONResponse(sources.listing(folder))

    @router.post("/example")
    async def add_example(request: Request) -> list[str]:
        """Add the example data to the uploads, and give their IDs."""
        return await previews.add_example(request.is_disconnected)

    @router.post("/inspect")
    async def inspect(job: JobRequest, request: Request) -> Any:
        """Say what is recognised in the files of a job."""
        command = job.known_command()
        given = {key: value for key, value in job.options.items() if key in catalogue.INSPECT}
        invocation = await asyncio.to_thread(
            Invocation.of, "inspect", catalogue.INSPECT, given, sources
        )
        return await previews.inspect(command, invocation, request.is_disconnected)

    @router.post("/forecast")
    async def forecast(job: JobRequest, request: Request) -> Any:
        """Check a job and forecast it, by a dry run on the server's own machine."""
        invocation = await asyncio.to_thread(job.invocation, sources)
        return await previews.forecast(job.command, invocation, request.is_disconnected)

    return router
