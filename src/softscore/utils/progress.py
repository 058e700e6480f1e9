"""The interface by which a long-running function reports its progress."""

from collections.abc import Mapping, Sequence


class ProgressCallback:
    """Receives progress events, and ignores them. Subclass it to show them, as the CLI does."""

    def add_steps(self, step_count: int) -> None:
        """Announce that `step_count` more steps will be started."""

    def start_step(self, step_name: str) -> None:
        """Report that the previous step has finished, and that `step_name` is starting."""

    def show_warning(self, message: str) -> None:
        """Report something about the input that the user should know."""

    def show_column_summary(
        self, headers_by_role: Mapping[str, Sequence[str]], exclusion_reasons: Mapping[str, str]
    ) -> None:
        """Report how training will use the tape's columns.

        Args:
            headers_by_role: The columns that are used, by a label such as "Input: number".
            exclusion_reasons: Why each of the other columns is excluded, by its header.
        """
