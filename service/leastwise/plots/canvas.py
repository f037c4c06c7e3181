"""The one style, and the one way to turn a drawing into bytes."""

import io
import logging
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from os.path import getsize
from typing import Any
from unicodedata import east_asian_width

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.layout_engine import ConstrainedLayoutEngine

from leastwise.answers.display import distinguished, printable
from leastwise.core.work import checkpoint

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
BLUE, RED, GREEN, ORANGE, PINK, SKY = COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9",
)  # fmt: skip
GREY, INK = "#aab1b9", "#20262c"
_CJK_SAMPLES = "价価あ한"  # simplified Chinese, Japanese in both scripts, and Korean
_LEAST_CJK_BYTES = 1 << 20

_SIZE, _SMALL_SIZE = (7.2, 4.4), (3.6, 3.4)  # in inches
_SAVING: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None, "Creator": None}},
    "png": {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
}

# matplotlib's settings and font caches are shared by all threads.
_lock = threading.Lock()
# These would copy characters of users' column names into the log.
warnings.filterwarnings("ignore", message=r"Glyph \d+")
logging.getLogger("matplotlib").setLevel(logging.ERROR)


def _cjk_fonts() -> list[str]:
    """Find installed fonts for Chinese, Japanese and Korean, by their glyphs."""
    names, lacking = [], set(_CJK_SAMPLES)
    # matplotlib's own list is a cache, which lacks any font that was installed after its first run.
    for path in sorted(findSystemFonts(), key=lambda path: ("Sans" not in path, path)):
        with suppress(OSError, RuntimeError):  # a file may be no font that FreeType reads
            if lacking and getsize(path) > _LEAST_CJK_BYTES:
                face = FT2Font(path)
                if drawn := {c for c in lacking if face.get_char_index(ord(c))}:
                    fontManager.addfont(path)
                    names.append(face.family_name)
                    lacking -= drawn
    return names


@cache
def _style() -> Any:
    return {
        "font.family": ["DejaVu Sans", *_cjk_fonts(), "sans-serif"],
        "font.size": 9.5,
        "text.parse_math": False,  # so that $ in a name stays $
        "text.usetex": False,
        "text.color": INK,
        "svg.fonttype": "none",
        "svg.hashsalt": "leastwise",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.titlelocation": "left",
        "axes.titlesize": 11,
        "axes.formatter.limits": (-4, 7),
        "grid.color": "#eceff2",
        "xtick.major.size": 0,
        "ytick.major.size": 0,
        "legend.frameon": False,
        "date.converter": "concise",
    }


def label(name: str, limit: int = 48) -> str:
    return printable(name, _fitting([name], limit))


def labels(names: Sequence[str], limit: int) -> list[str]:
    """Shorten the names of one plot, so that they still differ."""
    return distinguished(names, _fitting(names, limit))


def _fitting(names: Sequence[str], limit: int) -> int:
    """A Chinese, Japanese or Korean character is as wide as two letters."""
    wide = max(
        (sum(east_asian_width(c) in "WF" for c in name[:limit]) for name in names), default=0
    )
    return max(limit - wide, limit // 2, 8)


def render(draw: Callable[[Figure], None], image_format: str, *, small: bool = False) -> bytes:
    with _lock, matplotlib.rc_context(_style()), np.errstate(all="ignore"):
        checkpoint()
        figure = Figure(_SMALL_SIZE if small else _SIZE, dpi=130)
        draw(figure)
        ConstrainedLayoutEngine().execute(figure)  # left to savefig, it would draw everything twice
        image = io.BytesIO()
        figure.savefig(image, format=image_format, **_SAVING[image_format])
    return image.getvalue()


def is_small(figure: Figure) -> bool:
    return figure.get_figwidth() < _SIZE[0]


def title(axes: Axes, text: str) -> None:
    """For finished axes. Finding a title's place takes an eighth of a plot's time.

    It has to move only for a note such as 1e7 above the y axis.
    """
    formatter = axes.yaxis.get_major_formatter()
    formatter.format_ticks(list(axes.yaxis.get_majorticklocs()))
    axes.set_title(text, y=None if formatter.get_offset() else 1)


def legend(figure: Figure) -> None:
    columns = 2 if is_small(figure) else 4
    figure.legend(loc="outside lower center", ncols=columns, handlelength=1.4, columnspacing=1.2)
