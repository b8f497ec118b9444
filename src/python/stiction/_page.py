"""Results that have a page."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod

from . import _core
from ._arrays import Path


class HasPage(ABC):
    """A result that a notebook shows as its page."""

    @abstractmethod
    def to_html(self) -> str:
        """The page: one file with a 3D replay and plots, which works offline."""

    def save_html(self, path: Path) -> None:
        """Write the page."""
        _core.write_text(path, self.to_html())

    def _repr_html_(self) -> str:
        style = "width:100%;height:760px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'
