"""A click group whose commands are the modules of a package."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Any

import click


class PackageGroup(click.Group):
    """Module `bbos_plus` gives the command `bbos-plus`; private modules give none."""

    def __init__(self, *args: Any, package: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._package = package

    def list_commands(self, context: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return sorted(m.name.replace("_", "-") for m in modules if not m.name.startswith("_"))

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(context):
            return None
        return importlib.import_module(f"{self._package}.{name.replace('-', '_')}").command
