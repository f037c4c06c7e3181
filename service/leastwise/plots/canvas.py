"""What all plots share: their style, their labels, and the way from a drawing to bytes."""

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
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.layout_engine import ConstrainedLayoutEngine

from leastwise.answers.display import distinguished
from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats
from leastwise.models.model import Model

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
BLUE, RED, GREEN, ORANGE, PINK, SKY = COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9",
)  # fmt: skip
GREY, INK = "#aab1b9", "#20262c"
_CJK_SAMPLES = "价価あ한"  # simplified Chinese, Japanese in both scripts, and Korean
_LEAST_CJK_BYTES = 1 << 20
_FARTHEST_DAY = 700_000  # from 1970, within matplotlib's calendar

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
    }


def label(name: str, limit: int = 48) -> str:
    return labels([name], limit)[0]


def labels(names: Sequence[str], limit: int) -> list[str]:
    """Shorten the names of one plot, so that they still differ."""
    # A Chinese, Japanese or Korean character is as wide as two letters.
    wide = (sum(east_asian_width(c) in "WF" for c in name[:limit]) for name in names)
    return distinguished(names, max(limit - max(wide, default=0), limit // 2, 8))


def render(draw: Callable[[Figure], None], image_format: str, *, small: bool = False) -> bytes:
    with _lock, matplotlib.rc_context(_style()), np.errstate(all="ignore"):
        checkpoint()
        figure = Figure(_SMALL_SIZE if small else _SIZE, dpi=130)
        FigureCanvasAgg(figure)  # so that the layout and the drawing measure each text once
        draw(figure)
        ConstrainedLayoutEngine().execute(figure)  # left to savefig, it would draw everything twice
        image = io.BytesIO()
        figure.savefig(image, format=image_format, **_SAVING[image_format])
    return image.getvalue()


def is_small(figure: Figure | SubFigure) -> bool:
    return bool(figure.bbox.width < _SIZE[0] * figure.dpi)


def heading(figure: Figure, text: str) -> None:
    figure.suptitle(text, x=0.01, horizontalalignment="left", fontsize=11)


def legend(figure: Figure) -> None:
    count = sum(len(axes.get_legend_handles_labels()[1]) for axes in figure.axes)
    columns = 2 if is_small(figure) and count > 3 else 4
    figure.legend(loc="outside lower center", ncols=columns, handlelength=1.2, columnspacing=0.9)


def in_units(axis: Axis, model: Model, column: str) -> None:
    """Label an axis in percent, if that is how the column was written."""
    if column in model.blueprint.percents:
        axis.set_major_formatter(
            lambda value, _: f"{round(100 * value, 10) + 0.0:g}%".replace("-", "−")
        )


def as_dates(days: Floats) -> Any:
    """Convert days since 1970 to dates, unless they pass the ends of the calendar."""
    return (days * 86_400).astype("datetime64[s]") if np.all(abs(days) < _FARTHEST_DAY) else days


def few_dates(axis: Axis) -> None:
    """Label an axis with no more dates than it has room for."""
    inches = axis.axes.bbox.width / axis.figure.dpi
    locator = AutoDateLocator(minticks=2, maxticks=5 if inches < 4 else 9)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def bars(axes: Axes, names: Sequence[str], values: Floats, colour: str | None = None) -> None:
    """Draw a bar for each name from the top down, coloured by its sign unless `colour` is given."""
    colours = colour or [BLUE if value >= 0 else RED for value in values]
    axes.barh(range(len(names)), values, 0.66, color=colours)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="y", visible=False)
