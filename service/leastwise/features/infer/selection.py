"""The choice of the columns that become features, with the reasons to leave others out."""

from collections import defaultdict
from dataclasses import dataclass, field

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, InvalidRequest, Note, listed, quoted
from leastwise.features.infer.columns import EMPTY, MOSTLY_EMPTY, ONE_VALUE, ProfiledTable
from leastwise.features.infer.date_formats import find_format
from leastwise.features.infer.kinds import is_named_like_an_id, what_is_named
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.request import Request
from leastwise.features.terms.base import Reads
from leastwise.tables.block import Block, Reading
from leastwise.tables.cells.quantities import Notation
from leastwise.tables.cells.units import notation_notes
from leastwise.tables.notations import with_quantities
from leastwise.tables.table import Table

_NOTES_SHOWN = 20
_NUMBERS_TO_A_RARE_WORD = 12


@dataclass
class Selection:
    """The columns that a fit uses, and how each is read."""

    blocks: Batches[Block]  # settled, and with their quantities read
    reading: Reading
    kinds: dict[int, Reads] = field(default_factory=dict)  # the features, in order
    dates: dict[int, str | None] = field(default_factory=dict)  # formats, of a `time` role too
    notations: dict[int, Notation] = field(default_factory=dict)  # of features and roles
    roles: dict[str, int] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    left_out: dict[int, str] = field(default_factory=dict)  # column: why
    # The columns that later rows may make useful, each with the one cell that all its rows hold
    # (None for a missing one), or with none if they differ.
    dormant: dict[str, tuple[str | None, ...]] = field(default_factory=dict)


def select(table: Table, request: Request, options: TableOptions, purpose: Purpose) -> Selection:
    found = ProfiledTable(table, request, options, purpose)
    request, names = found.request, found.names
    selection = Selection(
        found.blocks, found.reading, roles=dict(request.roles), left_out=found.screened_out
    )
    for column in request.candidates:
        if column not in found.doubtful:
            selection.kinds[column] = "number"
        elif column in request.asked:
            selection.kinds[column] = request.kinds.get(column) or found.feature_kind(column)
        else:
            _consider(found, column, selection)
    selection.notes += _code_notes(found, selection.kinds)
    if found.seeks_time:
        _choose_time(found, selection)
    if found.profile.words or table.dates or table.durations or request.kinds:
        _choose_readings(found, selection)
    left_out = [(names[column], why) for column, why in sorted(selection.left_out.items())]
    selection.notes[:0] = _left_out_notes(left_out)
    if not selection.kinds and request.target:  # a preview has none
        why = "".join(f" {note.message}." for note in selection.notes[:3])
        alone = table.width == 1 and table.reread
        raise InvalidData(
            f"There is no column to predict {quoted(request.target)} from.{why} Name some in "
            "`features`" + (", or set `delimiter`." if alone else "."),
            columns=[name for name, _ in left_out[:20]],
        )
    return selection


def _consider(found: ProfiledTable, column: int, selection: Selection) -> None:
    """Take or leave a column that nobody asked for."""
    table, numbers, words = found.table, found.counts[column], found.words(column)
    if not numbers + words.count and (column in table.blank or not table.header):
        return  # a stray separator, not a column
    kind = found.feature_kind(column)
    name, named = "" if column in found.unnamed else found.names[column], None
    is_suspect = not name or column not in found.codes or is_named_like_an_id(name)
    if is_suspect and column in found.profile.smallest and (kind == "number" or not words.count):
        named = what_is_named(name, found.profile.smallest[column], found.most_levels)
    if named == "groups" and found.many_levels:
        kind = "category"
    reason = found.objection(column, name, kind)
    if not (reason := reason or ("is an identifier" if named == "rows" else None)):
        selection.kinds[column] = kind
        return
    selection.left_out[column] = reason
    if reason in (EMPTY, MOSTLY_EMPTY, ONE_VALUE):
        constant = reason == ONE_VALUE and words.count == found.rows
        cells = (min(words.spellings),) if constant else ()
        selection.dormant[found.names[column]] = (None,) if reason == EMPTY else cells


def _choose_time(found: ProfiledTable, selection: Selection) -> None:
    columns = sorted({*found.request.candidates, *found.spare})
    dates = [column for column in columns if found.usual_kind(column) == "date"]
    # Beside a column of days, one of their quarters is no rival.
    dates = [column for column in dates if not found.words(column).periods] or dates
    names = [found.names[column] for column in dates]
    if len(dates) > 1:
        raise InvalidRequest(
            f"split=time could follow any of {listed(names)}. Name one of them as `time`.",
            columns=names[:20],
            fixes=[Fix("time", name) for name in names[:3]],
        )
    if dates:
        selection.roles["time"] = dates[0]
        message = f"The folds follow {quoted(names[0])}, the table's one date column"
        selection.notes.append(Note(code="time_order", message=message))


def _choose_readings(found: ProfiledTable, selection: Selection) -> None:
    """Find the formats of the dates and the notations of the quantities."""
    kinds: dict[int, Reads] = {
        column: "date" if role == "time" and found.usual_kind(column) == "date" else "number"
        for role, column in selection.roles.items()
        if role != "groups"
    }
    kinds |= {column: kind for column, kind in selection.kinds.items() if kind != "category"}
    for column, kind in kinds.items():
        if kind == "date":
            name, words = found.names[column], found.words(column)
            date_format, notes = find_format(
                found.blocks, column, name, words, found.options.date_format
            )
            selection.dates[column] = date_format
            selection.notes += notes
        elif notation := found.notation(column):
            selection.notations[column] = notation
    notations = selection.notations
    selection.notes += notation_notes({found.names[c]: own for c, own in notations.items()})
    selection.blocks = with_quantities(found.table, found.blocks, notations, found.reading.decimal)


def _code_notes(found: ProfiledTable, kinds: dict[int, Reads]) -> list[Note]:
    """Note the columns of numbers that were read as categories."""
    coded = [
        found.names[column]
        for column, words in sorted(found.profile.words.items())
        if kinds.get(column) == "category"
        and column not in {*found.request.kinds, *found.table.factors}
        and found.counts[column] > _NUMBERS_TO_A_RARE_WORD * words.count
    ]
    notes = []
    if coded:
        message = (
            f"The numbers in {listed(coded)} were read as levels, as a few cells hold words; "
            "list those in `na` if they are missing numbers"
        )
        notes.append(Note(code="numbers_as_levels", message=message))
    if codes := [found.names[c] for c in kinds if c in found.codes and found.code_levels(c) > 1]:
        message = (
            f"The numbers in {listed(codes)} look like codes, and were read as categories; "
            "list any that are amounts in `numeric`"
        )
        notes.append(Note(code="numbers_as_levels", message=message))
    return notes


def _left_out_notes(left_out: list[tuple[str, str]]) -> list[Note]:
    """Make a note for each column, or for each reason where there are many."""
    groups = defaultdict(list)
    for place, (name, reason) in enumerate(left_out):
        groups[reason, min(place, _NOTES_SHOWN)].append(name)
    return [
        Note(
            code="column_left_out",
            message=f"{listed(names)} {reason}, and was left out; name it in `features` to use it"
            if len(names) == 1
            else f"{listed(names)} were left out, as each {reason}",
        )
        for (reason, _), names in groups.items()
    ]
