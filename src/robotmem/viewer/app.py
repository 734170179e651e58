"""The page's files, and a JSON call for each thing that it shows or does."""

import json
import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pydantic
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from robotmem.core.errors import NotFoundError, RobotMemError, ValidationError
from robotmem.core.inputs import explained
from robotmem.operations.viewing.places import PASS_MARK
from robotmem.operations.viewing.review import ConflictError
from robotmem.viewer import (
    edits,
    evidence,
    fields,
    maps,
    memories,
    payloads,
    player,
    replays,
    sessions,
)
from robotmem.viewer.handles import Handles

_Call = Callable[..., Any]
_EDIT = pydantic.TypeAdapter(dict[str, Any])
# What the page must judge as the server does.
_RULES = f"export const PASS_MARK = {PASS_MARK};\n"

_READS: dict[str, _Call] = {
    "overview": memories.overview,
    "mark": memories.mark,
    "changed": memories.changed,
    "search": memories.search,
    "memory": memories.whole,
    "forgotten": memories.forgotten,
    "fields": fields.offered,
    "sessions": sessions.sessions,
    "evidence": evidence.evidence,
    "replay": replays.replay,
    "route": replays.route,
    "array": payloads.array,
    "player": player.outline,
    "rows": player.rows,
    "frame": player.frame,
    "similar": player.similar,
    "dots": maps.dots,
    "nearest": maps.nearest,
}
_EDITS: dict[str, _Call] = {
    "update": edits.update,
    "forget": edits.forget,
    "restore": edits.restore,
    "cancel": edits.cancel,
}


def create_app(store: Handles) -> Starlette:
    # Windows may have registered it as plain text, which browsers refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    return Starlette(
        routes=[
            *(_route(store, "GET", name, call) for name, call in _READS.items()),
            *(_route(store, "POST", name, call) for name, call in _EDITS.items()),
            Route("/rules.js", lambda _: Response(_RULES, media_type="text/javascript")),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
    )


def _route(store: Handles, method: str, name: str, call: _Call) -> Route:
    """The query string or the JSON body gives `call` its keyword arguments."""
    checked = pydantic.validate_call(config={"arbitrary_types_allowed": True})(call)

    def answer(arguments: dict[str, Any]) -> Response:
        return _json(checked(store, **arguments))

    async def endpoint(request: Request) -> Response:
        try:
            if method == "GET":
                arguments: dict[str, Any] = dict(request.query_params)
            else:
                arguments = _EDIT.validate_json(await request.body())
            return await run_in_threadpool(answer, arguments)
        except pydantic.ValidationError as error:
            return _json({"error": str(explained(error)).removeprefix(": ")}, 400)
        except ConflictError as error:
            theirs = memories.for_editing(error.theirs)
            return _json({"error": str(error), "conflicts": theirs, "paths": error.paths}, 409)
        except RobotMemError as error:
            return _json({"error": str(error)}, _status(error))

    return Route(f"/api/{name}", endpoint, methods=[method])


def _status(error: RobotMemError) -> int:
    if isinstance(error, ValidationError):
        return 400
    return 404 if isinstance(error, NotFoundError) else 503


def _json(value: object, status: int = 200) -> Response:
    # Escaped to ASCII, because a payload's strings may hold lone surrogates.
    return Response(json.dumps(value, allow_nan=False), status, media_type="application/json")
