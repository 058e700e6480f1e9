"""Groups the lines of a row-oriented format into batches of bounded size."""

from collections.abc import Iterable, Iterator

_MAX_BATCH_CELLS = 500_000
_MAX_BATCH_CHARACTERS = 4_000_000


def batch_lines(
    lines: Iterable[tuple[int, str]], column_count: int
) -> Iterator[list[tuple[int, str]]]:
    """Yield `lines`, each a line number and a row of up to `column_count` cells, in batches."""
    batch = []
    character_count = 0
    for line in lines:
        batch.append(line)
        character_count += len(line[1])
        cell_count = len(batch) * max(column_count, 10)
        if cell_count >= _MAX_BATCH_CELLS or character_count >= _MAX_BATCH_CHARACTERS:
            yield batch
            batch = []
            character_count = 0
    if batch:
        yield batch
