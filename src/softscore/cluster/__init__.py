"""Scoring, embedding and training on Spark, for tapes that are too large for one machine.

The executors run softscore's own scorer and n-gram code on Arrow batches.
"""

from softscore.cluster.embedding import embed
from softscore.cluster.scoring import score
from softscore.cluster.session import start
from softscore.cluster.training import train

__all__ = ["embed", "score", "start", "train"]
