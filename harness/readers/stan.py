"""The CSV files of CmdStan and RStan, whose comments record the settings of the run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from ..errors import InputError

_SETTING = re.compile(r"#\s*(\w+) ?= ?(\S+)")
_SINGLE_PATH = re.compile(r"(.+)_path_\d+")


@dataclass(frozen=True)
class StanFile:
    path: Path
    settings: dict[str, str]
    columns: tuple[str, ...]

    @property
    def method(self) -> str:
        # RStan names no method, but only its samplers have a warm-up.
        if "method" in self.settings:
            return self.settings["method"]
        if "grad_samples" in self.settings:
            return "variational"
        return "sample" if "warmup" in self.settings else "optimize"

    def get_exclusion_reason(self, paths: Sequence[Path]) -> str | None:
        """Describe this file if it holds no draws, and otherwise return None. `paths` are all the files being read."""
        parameters = [name for name in self.columns if not name.endswith("__")]
        count = len(parameters) // 3
        positions = parameters[:count]
        if count and parameters[count:] == [f"{kind}_{name}" for kind in "pg" for name in positions]:
            return "Stan's diagnostic file, whose values are unconstrained"
        single_path_match = _SINGLE_PATH.fullmatch(self.path.stem)
        if self.method == "pathfinder" and single_path_match and self.path.with_stem(single_path_match[1]) in paths:
            return "a single path of Pathfinder, before resampling"
        if self.method == "optimize":
            return "the output of Stan's optimiser"
        return None

    def count_leading_rows(self, row_count: int) -> int:
        """Return the number of rows before the draws. Raise InputError if `row_count` contradicts the settings."""
        if self.method == "variational":
            return 1  # the approximation's mean
        if self.method != "sample":
            return 0
        try:
            thin = int(self.settings.get("thin", "1"))
            warmup_count = int(self.settings.get("num_warmup") or self.settings["warmup"])
            draw_count = int(self.settings.get("num_samples") or int(self.settings["iter"]) - warmup_count)
            saved_warmup_count = ceil(warmup_count / thin) if self._saves_warmup else 0
        except KeyError, ValueError, ZeroDivisionError:
            raise InputError(f"{self.path}: Stan's comments are edited, and no longer give the warm-up") from None
        expected_count = saved_warmup_count + ceil(draw_count / thin)
        if row_count != expected_count:
            raise InputError(f"{self.path} is truncated or edited: it has {row_count} rows of {expected_count}")
        return saved_warmup_count

    @property
    def _saves_warmup(self) -> bool:
        # fixed_param, which has no step size, never warms up. Old RStan saved warm-up without recording it.
        has_warmup = "stepsize__" in self.columns and self.settings.get("algorithm") != "fixed_param"
        default = "0" if "num_warmup" in self.settings else "1"
        return has_warmup and self.settings.get("save_warmup", default) in ("1", "true")


def parse_stan_comments(path: Path, comments: Sequence[str], columns: Sequence[str]) -> StanFile | None:
    """Return the settings in `comments`, or None if Stan did not write the file."""
    settings: dict[str, str] = {}
    for match in filter(None, map(_SETTING.match, comments)):
        settings.setdefault(match[1], match[2])
    is_from_cmdstan = "method" in settings and ("stan_version_major" in settings or columns[0].endswith("__"))
    is_from_rstan = any("by Stan" in comment for comment in comments[:1]) or (
        "warmup" in settings and "lp__" in columns
    )
    return StanFile(path, settings, tuple(columns)) if is_from_cmdstan or is_from_rstan else None
