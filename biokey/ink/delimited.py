"""CSV and TSV files: finding the header, and cutting the rows into cells."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from biokey.errors import InvalidInk
from biokey.ink import columns
from biokey.ink.cells import Cells
from biokey.ink.header import CHECKED, role_of
from biokey.ink.lines import MAX_TITLE_LINES, Lines, plain_table
from biokey.ink.recording import Recording

_SEPARATORS = ",;\t| "
_HEADER_LINES = 8  # A header spans several lines where its quoted names hold line breaks.
_THREE_DIGITS = re.compile(r"\.\d{3}(?!\d)")


def parse(lines: Lines) -> Recording | None:
    """The recording, or None if no line near the top names an x and a y column."""
    found = _find_header(lines.filled)
    if found is None:
        return None
    names, separator, start, first = found
    rows = lines.filled[first:]
    # Where commas are free to mark decimals, 1.234 may be a whole number: its column decides.
    doubtful = separator not in ", " and _THREE_DIGITS.search("\n".join(rows))
    plain = None if doubtful or not rows else plain_table(rows, len(names), separator)
    table: Sequence[Cells]
    if plain is None:
        table, places = _cells(lines, start, first, separator, names)
    else:
        table, places = list(plain.T), range(first, len(lines.filled))
    if not places:
        raise InvalidInk("the ink is empty: the file has a header and no rows")
    recording = columns.read(
        names, table, separator, lambda row, why: lines.error(places[row], why)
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


def _cells(
    lines: Lines, start: int, first: int, separator: str, names: list[str]
) -> tuple[list[list[str]], Sequence[int]]:
    """The cells by column, without comments and repeated headers, and where each row begins."""
    width, skipped = len(names), set(lines.filled[start:first])
    needed = max(at for at, name in enumerate(names, 1) if role_of(name) not in CHECKED)
    body = ("" if line in skipped or line[:2] == "# " else line for line in lines.filled[first:])
    # A quote that is still open swallows the empty line at the end, or makes a cell too long.
    reader, place, cells, places = _reader(chain(body, [""]), separator), first, [], []
    with suppress(csv.Error):
        for row in reader:
            if first + reader.line_num > len(lines.filled):
                break
            # A spreadsheet's error, such as #N/A, is no comment.
            if "".join(row).strip() and not (len(row) < needed and row[0].startswith("#")):
                if len(row) < needed or (len(row) > width and "".join(row[width:]).strip()):
                    raise lines.error(
                        place, f"the header has {width} columns and this row {len(row)}"
                    )
                cells += row if len(row) == width else (row + [""] * width)[:width]
                places.append(place)
            place = first + reader.line_num
    if place < len(lines.filled):
        raise lines.error(place, "a quote is never closed")
    return [cells[at::width] for at in range(width)], places
