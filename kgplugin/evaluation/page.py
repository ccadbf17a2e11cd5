"""An evaluation as one self-contained web page."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from kgplugin_connectors.files import replacing


def write_page(
    path: Path, report: Mapping[str, Any], card: Mapping[str, Any], names: Mapping[str, str]
) -> None:
    """`names` has a readable name for each relation."""
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    with replacing(path) as scratch:
        scratch.write_text(template.render(report=report, card=card, names=names), encoding="utf-8")
