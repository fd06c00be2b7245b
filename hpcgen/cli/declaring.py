"""Makes click's options from the declarations of hpcgen/options.py, and lays out --help.

click only splits the command line. The values stay text, which the API parses.
"""

from collections.abc import Callable, Mapping
from typing import Any

import click

from hpcgen.errors import UsageError
from hpcgen.options import OneOf, Option, Section, flag_of, options_of
from hpcgen.run.options import RunOptions
from hpcgen.runtime.agreement import require_same_options

_MAY_DIFFER_BY_RANK = ("quiet", "threads", "memory", "device", "time_limit", "restart")


class _ClickOption(click.Option):
    """A declared option. It gives None unless it was typed, so that the API applies the default."""

    def __init__(self, keyword: str, details: Option) -> None:
        self.details = details
        settings: dict[str, Any] = {"help": details.help, "default": None}
        if details.parse is None:
            settings["is_flag"] = True
        elif isinstance(details.parse, OneOf):
            settings["metavar"] = f"[{'|'.join(map(str, details.parse.choices))}]"
        else:
            settings |= {"metavar": details.metavar, "nargs": details.n_words}
            settings["multiple"] = details.may_repeat or details.names_data
        if details.bare_value:
            settings |= {"is_flag": False, "flag_value": details.bare_value}
        super().__init__([flag_of(keyword), *details.aliases, keyword], **settings)

    def value_of(self, typed: Any) -> Any:
        """Return the value for the API, given what click has collected."""
        if typed == ():
            return None
        if not self.multiple or self.details.may_repeat:
            return typed
        if len(set(typed)) > 1:
            cure = "Join the files in one." if self.details.names_a_file else "Give it once."
            raise UsageError(
                f"{self.opts[0]} takes one value, and is given {typed[0]} and then "
                f"{next(value for value in typed if value != typed[0])}. {cure}"
            )
        return typed[0]


def taking(*declarations: type | Mapping[str, Option]) -> Callable[[click.Command], click.Command]:
    """Return a decorator that gives a command the options of some dataclasses or mappings."""

    def add_options(command: click.Command) -> click.Command:
        for declared in declarations:
            options = declared if isinstance(declared, Mapping) else options_of(declared)
            command.params += [_ClickOption(*item) for item in options.items()]
        return command

    return add_options


def run_options(*keywords: str) -> dict[str, Option]:
    """Return --out, --quiet and some others of RunOptions, for a command that runs no jobs."""
    options = options_of(RunOptions)
    return {keyword: options[keyword] for keyword in ("out", "quiet", *keywords)}


def show_forecast(summary: Mapping[str, Any], keywords: Mapping[str, Any]) -> None:
    """Print the summary of a dry run, which is its forecast."""
    if keywords["dry_run"]:
        for name, value in summary.items():
            click.echo(f"{name + ':':8}{value}")


class Command(click.Command):
    """A command whose ranks must agree, and whose help has sections and ends with an example."""

    def invoke(self, ctx: click.Context) -> Any:
        """Check that all ranks have the same options, and run the command with their values."""
        options = [parameter for parameter in self.params if isinstance(parameter, _ClickOption)]
        compared: dict[str, object] = {"the command": self.name}
        for parameter in options:
            if parameter.name not in _MAY_DIFFER_BY_RANK:
                value = ctx.params[parameter.name or ""]
                value = None if value == () else value
                # Only rank 0's paths are used, so it only matters that the others have one.
                compared[parameter.opts[0]] = (
                    bool(value) if parameter.details.names_a_file else value
                )

        def values() -> dict[str, Any]:
            typed = {option.name or "": option for option in options}
            return {name: option.value_of(ctx.params[name]) for name, option in typed.items()}

        ctx.params |= require_same_options(ctx.obj.comm, compared, then=values)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[Section, list[tuple[str, str]]] = {section: [] for section in Section}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                is_ours = isinstance(parameter, _ClickOption)
                section = parameter.details.section if is_ours else Section.RUNNING  # type: ignore[attr-defined]
                sections[section].append(record)
        for section, records in sections.items():
            if records:
                with formatter.section(section.value):
                    formatter.write_dl(records, col_max=26)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"\nExample:\n  {self.epilog}\n")


class Group(click.Group):
    command_class = Command
    format_epilog = Command.format_epilog

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands in their own order, each with its whole first sentence."""
        summaries = [(name, cmd.get_short_help_str(200)) for name, cmd in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl(summaries)
