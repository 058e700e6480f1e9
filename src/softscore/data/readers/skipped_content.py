"""A record, of bounded size, of the parts of a file that were not read as loans."""

from dataclasses import dataclass, field

from softscore.arrays import Ints

_MAX_LISTED_LINES = 5


@dataclass
class SkippedLines:
    """The number of skipped lines of one type, and the line numbers of the first few."""

    count: int = 0
    first_line_numbers: list[int] = field(default_factory=list)


@dataclass
class SkippedContent:
    """The parts of a file that were not read as loans.

    Attributes:
        lines_by_type: The skipped lines of each type, such as "total".
        sheets: The names of a workbook's other data sheets.
        units: The cells of the units row, without the empty ones.
        truncated_line: The line number of an incomplete last row, if there is one.
    """

    lines_by_type: dict[str, SkippedLines] = field(default_factory=dict)
    sheets: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    truncated_line: int | None = None

    def add_lines(self, row_type: str, line_numbers: Ints) -> None:
        """Record that the rows at `line_numbers` were skipped, because they are of `row_type`."""
        if len(line_numbers):
            lines = self.lines_by_type.setdefault(row_type, SkippedLines())
            lines.count += len(line_numbers)
            free_count = _MAX_LISTED_LINES - len(lines.first_line_numbers)
            lines.first_line_numbers += line_numbers[:free_count].tolist()
