"""The commands that the service runs, with the command line's own definitions of their options."""

from typing import Any

from hpcgen.analyses.smurf import options as smurf
from hpcgen.api import commands
from hpcgen.options import OneOf, Option

# The server names the outputs and resumes a job itself. A configuration could name any file.
_WITHHELD = {"out", "quiet", "dry_run", "restart", "time_limit", "phase", "grid", "config"}


def _offered(command: str, options: dict[str, Option]) -> dict[str, Option]:
    withheld = _WITHHELD if command == "smurf predict" else _WITHHELD | {"model"}  # an output
    return {keyword: details for keyword, details in options.items() if keyword not in withheld}


_ALL = commands.OPTIONS | {f"smurf {mode}": smurf.options_for(mode) for mode in smurf.MODES}
COMMANDS = {command: _offered(command, options) for command, options in _ALL.items()}
INSPECT = commands.INSPECT_OPTIONS

_FILE_SCHEMA = {
    "oneOf": [
        {
            "type": "object",
            "properties": {key: {"type": "string"} for key in keys},
            "required": keys,
            "additionalProperties": False,
        }
        for keys in (["upload"], ["path"], ["job", "file"])
    ]
}


def job_schema() -> dict[str, Any]:
    """Return the JSON schema of a request for a job."""
    return {
        "oneOf": [
            {
                "title": command,
                "type": "object",
                "required": ["command", "options"],
                "properties": {
                    "command": {"const": command},
                    "options": {
                        "type": "object",
                        "properties": {key: _schema(details) for key, details in options.items()},
                        "additionalProperties": False,
                    },
                },
            }
            for command, options in COMMANDS.items()
        ]
    }


def _schema(details: Option) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": ["string", "number", "array"]}
    if details.parse is None:
        schema = {"type": "boolean"}
    elif isinstance(details.parse, OneOf):
        schema = {"enum": list(details.parse.choices)}
    elif details.names_a_file:
        schema = {"oneOf": [_FILE_SCHEMA, {"type": "array", "items": _FILE_SCHEMA}]}
    return schema | {"description": details.help}
