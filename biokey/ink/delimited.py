"""CSV and TSV files: finding the header, and cutting the rows into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from biokey.errors import InvalidInk
from biokey.ink import columns
from biokey.ink.cells import AIR, DOWN
from biokey.ink.header import describe, role_of
from biokey.ink.limits import check_count
from biokey.ink.lines import MAX_TITLE_LINES, Lines, plain_table
from biokey.ink.recording import Recording

_SEPARATORS = ",;\t| "
_HEADER_LINES = 8  # A header spans several lines where its quoted names hold line breaks.
_PLAIN_ROLES = {*columns.CHANNELS, "stroke", "down"}  # Numbers in these are read in one call.
_THREE_DIGITS = re.compile(r"\.\d{3}(?!\d)")


def parse(lines: Lines) -> Recording | None:
    """The recording, or None if no line near the top names an x and a y column."""
    found = _find_header(lines.filled)
    if found is None:
        return None
    names, separator, start, first = found
    header, rows = describe(names), lines.filled[first:]
    check_count(len(rows))
    # Where commas are free to mark decimals, 1.234 may be a whole number: its column decides.
    doubtful = separator not in ", " and _THREE_DIGITS.search("\n".join(rows))
    simple = rows and not header.others and set(header.positions) <= _PLAIN_ROLES
    table = plain_table(rows, len(names), separator) if simple and not doubtful else None
    values = {} if table is None else {role: table[:, at] for role, at in header.positions.items()}
    if "down" in values:
        values["state"] = values.pop("down")
    if values and np.isin(values.get("state", AIR), (AIR, DOWN)).all():
        recording = columns.from_values(header, values)
    else:
        needed = max(header.positions.values()) + 1
        numbered = list(_rows(lines, start, first, separator, needed, len(names)))
        if not numbered:
            raise InvalidInk("the ink is empty: the file has a header and no rows")
        recording = columns.from_cells(
            header,
            list(zip(*(row for _, row in numbered), strict=True)),
            separator,
            lambda row, problem: InvalidInk(f"line {numbered[row][0]}: {problem}"),
        )
    recording.titles += [*lines.filled[:start], *(row for row in rows if row[0] == "#")]
    return recording


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)


def _first_row(lines: list[str], separator: str) -> tuple[list[str], int]:
    """The first row's cells, and how many lines they take."""
    reader = _reader(lines, separator)
    return [" ".join(cell.split()) for cell in next(reader, [])], reader.line_num


def _find_header(lines: list[str]) -> tuple[list[str], str, int, int] | None:
    """The names, the separator, and the indexes of the header and of the first row.

    A title may name x and y too, so the last such line above the numbers wins.
    """
    found = None
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        if found and index < found[3]:
            continue
        for separator in _SEPARATORS:
            following = lines[index + 1 : index + _HEADER_LINES]
            names, taken = _first_row([line.lstrip("#"), *following], separator)
            roles = list(map(role_of, names))
            # Words of a title such as "pen x and y" are no header.
            if {"x", "y"} <= set(roles) and (separator != " " or roles.count("") <= len(roles) / 2):
                found, x_at = (names, separator, index, index + taken), roles.index("x")
                break
        else:
            cells = _first_row([line], found[1])[0][x_at:] if found else []
            if cells and cells[0].lstrip("+-.,\u2212")[:1].isdigit():
                break
    if found is None:
        return None
    names, separator, start, first = found
    below = _first_row(lines[first : first + 1], separator)[0]
    if len(below) == len(names) != 0 and below != names and not re.search(r"\d", lines[first]):
        units = (unit.strip(" -()[]") for unit in below)
        names = [f"{n} ({unit})" if unit else n for n, unit in zip(names, units, strict=True)]
        first += 1
    return names, separator, start, first


def _rows(
    lines: Lines, start: int, first: int, separator: str, needed: int, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and its `width` cells, without comments and repeated headers."""
    skipped, number = set(lines.filled[start:first]), lines.number(first - 1)
    body = ("" if line in skipped or line.startswith("# ") else line for line in lines.all[number:])
    # The empty line at the end comes back as a row of its own, unless a quote is still open.
    reader, above, row = _reader(chain(body, [""]), separator), number, []
    try:
        for row in reader:
            line, number = number + 1, above + reader.line_num
            # A spreadsheet's error, such as #N/A, is no comment.
            if not "".join(row).strip() or (row[0].startswith("#") and len(row) < needed):
                continue
            if len(row) < needed or "".join(row[width:]).strip():
                raise InvalidInk(
                    f"line {line}: the header has {width} columns and this row {len(row)}"
                )
            yield line, (row + [""] * width)[:width]
    except csv.Error:
        raise InvalidInk(f"line {number + 1}: a quote is never closed") from None
    if row:
        raise InvalidInk(f"line {line}: a quote is never closed")
