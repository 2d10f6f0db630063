"""Write a lesson: the long one on normal data, or a short page on any other family."""

from pathlib import Path
from typing import Any

import numpy as np

from ..cases.case import Case
from ..cases.load import load_case
from ..reporting.style import apply_style
from ..results.files import write_file
from ..runner.runner import Execution
from . import schools
from .drawing import FONT_SIZE, Slides
from .exact_figures import draw_exact_figures
from .explorer import build_explorer
from .gibbs import check_gibbs, sample_gibbs
from .judged_fit import JudgedFit, sample_in_background
from .material import LONG_LESSON_MODELS, Material
from .quoted_numbers import QuotedNumbers
from .sampled_figures import SAMPLERS, draw_gibbs, draw_sampled_figures
from .short import prepare_short_lesson
from .typeset import render_lesson


def write_lesson(case: Case | None, execution: Execution) -> list[Path]:
    """Write lesson.html and its figures into `execution.out`, and return their paths, the page first."""
    assert execution.out
    case, metadata, slides = case or load_case("conjugate", example="rainfall"), execution.create_metadata(), Slides()
    template, prepare = (
        ("long.html", _prepare_long_lesson)
        if case.model in LONG_LESSON_MODELS
        else ("short.html", prepare_short_lesson)
    )
    with apply_style(FONT_SIZE), np.errstate(all="ignore"):
        values = prepare(case, slides, metadata["seed"])
    page = render_lesson(template, **metadata, **values, pictures=slides.pictures, gibbs=sample_gibbs)
    write_file(execution.out / "lesson.html", page)
    for picture in slides.pictures.values():
        write_file(execution.out / picture.path, picture.image)
    return [execution.out / "lesson.html", *(execution.out / picture.path for picture in slides.pictures.values())]


def _prepare_long_lesson(case: Case, slides: Slides, seed: int) -> dict[str, Any]:
    """Sample, add the figures to `slides`, and return the template's variables."""
    material, rng = Material(case), np.random.default_rng(seed)
    with sample_in_background(material.fits | schools.plan_fits(material.schools), seed) as wait_for_fits:
        draw_exact_figures(slides, material, rng)
        explorer, gibbs_fit = (
            build_explorer(material),
            JudgedFit.from_result(check_gibbs(material.semi_conjugate_anorexia, rng)),
        )
        fits = wait_for_fits() | {"Gibbs": gibbs_fit}
    draw_sampled_figures(slides, material, fits)
    draw_gibbs(slides, material.semi_conjugate_anorexia, gibbs_fit, rng)
    schools.draw_schools(slides, material.schools, fits, rng)
    return {
        "material": material,
        "numbers": QuotedNumbers(material, rng),
        "fits": fits,
        "samplers": SAMPLERS,
        "explorer": explorer,
    }
