"""The shared style of Matplotlib figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from PIL import Image

from .charts import GREY, INK, SERIES

# Matplotlib's own font has no Chinese, Japanese or Korean. These come with Linux desktops, macOS and Windows.
FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Arial Unicode MS",
    "Hiragino Sans",
    "Microsoft YaHei",
    "Malgun Gothic",
)


@contextmanager
def apply_style(font_size: float = 9) -> Iterator[None]:
    installed = set(fontManager.get_font_names())
    settings: Any = {
        "font.family": ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed)],
        "font.size": font_size,
        "text.parse_math": False,  # a user's $ is a dollar sign
        "text.usetex": False,
        "axes.prop_cycle": matplotlib.cycler(color=SERIES),  # type: ignore[attr-defined]
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.titlelocation": "left",
        "axes.titlesize": "medium",
        "axes.titley": 1.0,
        "axes.formatter.limits": (-4, 6),
        "legend.frameon": False,
        "lines.linewidth": font_size / 6,
        **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
        **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
    }
    with matplotlib.rc_context(settings):
        yield


def render_png(figure: Figure) -> bytes:
    """Render `figure` as a palette PNG, which is a third of the size of RGB and faster to compress."""
    canvas = figure.canvas if isinstance(figure.canvas, FigureCanvasAgg) else FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba(), "raw", "RGBA", 0, 1)
    buffer = BytesIO()
    quantized = image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    # The background is averaged with its near neighbours, and would come out just off white.
    quantized.putpalette([255 if level > 250 else level for level in quantized.getpalette() or ()])
    quantized.save(buffer, "png", compress_level=3)
    return buffer.getvalue()


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        with apply_style():
            return render_png(self)
