"""Pool the chains of several files of draws."""

from collections.abc import Sequence
from dataclasses import replace

from ..draws.alignment import AlignmentError, align_elements
from ..draws.record import Arrays, Draws, concatenate_chains
from ..errors import InputError, format_list


def pool_chains(parts: Sequence[Draws], file_names: Sequence[str]) -> Draws:
    """Return the chains of all `parts`, aligned to the layouts of the first. `file_names` are for error messages."""
    first = parts[0]
    if len(parts) == 1:
        return first
    aligned_parts = [_align_to_first(part, name, first, file_names[0]) for part, name in zip(parts, file_names)]
    for part, file_name in zip(aligned_parts, file_names):
        for name, values in part.arrays.items():
            if values.shape[1] != first.arrays[name].shape[1]:
                raise InputError(
                    f"ragged chains: {file_names[0]} holds {first.arrays[name].shape[1]:,} draws a chain, and "
                    f"{file_name} {values.shape[1]:,}; to judge the files one by one, give --each"
                )
    merged_metadata = {
        field: tuple(dict.fromkeys(item for part in parts for item in getattr(part.source, field)))
        for field in ("variable_names", "notes", "unread_groups", "non_numeric")
    }
    pooled = concatenate_chains(aligned_parts).with_source(**merged_metadata)
    return pooled.with_dependence("coupled") if any(part.dependence == "coupled" for part in parts) else pooled


def _align_to_first(part: Draws, file_name: str, first: Draws, first_file_name: str) -> Draws:
    if part.layouts.keys() != first.layouts.keys():
        raise InputError(
            f"the files do not hold the same variables: {first_file_name} has "
            f"{format_list(first.source.variable_names)}, and {file_name} has {format_list(part.source.variable_names)}"
        )
    arrays: Arrays = {}
    for name, expected in first.layouts.items():
        try:
            sources = align_elements(part.layouts[name], expected, require_same_names=True)
        except AlignmentError as error:
            raise InputError(
                f"{name} cannot be pooled, because {error}: {first_file_name} has {expected}, "
                f"and {file_name} has {part.layouts[name]}"
            ) from None
        arrays |= {element: part.arrays[source] for element, source in sources.items()}
    return replace(part, arrays=arrays, layouts=first.layouts)
