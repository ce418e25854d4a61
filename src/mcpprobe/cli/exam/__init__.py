"""`mcpprobe exam`: each module here is one command, a function of the module's name."""

import importlib
import pkgutil

import typer

exam = typer.Typer(no_args_is_help=True)

for _module in pkgutil.iter_modules(__path__):
    exam.command()(getattr(importlib.import_module(f"{__name__}.{_module.name}"), _module.name))
