"""The flags of a command, made from the declarations of its options."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from mcpprobe.cli.common import complete_probe, complete_revision
from mcpprobe.targets.options import OPTIONS, PATH, SWITCH, CommandName, Option, TransportChoice

Function = TypeVar("Function", bound=Callable[..., None])

_COMPLETIONS = {
    "named_revisions": complete_revision,
    "only": complete_probe,
    "skip": complete_probe,
}


def with_options(command: CommandName) -> Callable[[Function], Function]:
    """For a function that ends in `**_options`. `typed_options` gives it their values."""

    def decorate(function: Function) -> Function:
        own = inspect.signature(function).parameters.values()
        added = [_parameter(o, command) for o in OPTIONS if command in o.commands and o.flag]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own if p.kind is not p.VAR_KEYWORD]
        parameters[2:2] = added  # after the context and the argument
        vars(function)["__signature__"] = inspect.Signature(parameters)
        function.__annotations__ = {p.name: p.annotation for p in parameters}
        return function

    return decorate


def was_typed(ctx: typer.Context, name: str) -> bool:
    source = ctx.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def typed_options(ctx: typer.Context, command: CommandName) -> dict[str, Any]:
    """The fields of `Options` that the command line sets. The rest may come from a file."""
    typed = (o for o in OPTIONS if command in o.commands and was_typed(ctx, o.name))
    return {option.name: _value(option, ctx.params[option.name]) for option in typed}


def _value(option: Option, given: Any) -> Any:
    if option.kind.flag_type is TransportChoice:
        return option.kind.read(given)
    if option.kind is PATH:
        return Path(given)
    return tuple(given) if isinstance(given, list) else given


def _parameter(option: Option, command: CommandName) -> inspect.Parameter:
    is_repeatable = option.default == ()
    help = (command == "client" and option.client_help) or option.help
    flag = typer.Option(
        "/".join(filter(None, (option.flag, option.opposite))),
        metavar=option.metavar or None,
        help=help + " Repeatable." * is_repeatable,
        show_default=option.kind is not SWITCH,
        autocompletion=_COMPLETIONS.get(option.name),
    )
    kind = option.kind.flag_type
    default = (
        TransportChoice.AUTO
        if kind is TransportChoice
        else None
        if is_repeatable
        else option.default
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, flag],
    )
