"""Recipe options for network architectures and their training. Field names are TOML keys."""

from typing import Literal

from pydantic import Field

from softscore.utils.config import ConfigModel

RENDEZVOUS_VARIABLE = "SOFTSCORE_MEETING"
"""The environment variable with the URL of the file that distributed processes rendezvous on."""

ImbalanceStrategy = Literal["none", "weights", "undersample"]


class TrainingOptions(ConfigModel):
    """Options of the training loop and of its optimizer, AdamW."""

    epochs: int = Field(default=10, ge=1)
    """The maximum number of passes over the training loans."""
    patience: int = Field(default=2, ge=0)
    """Training stops after this many epochs without a lower validation loss. 0 disables early
    stopping."""
    batch: int = Field(default=64, ge=1)
    """The number of loans in each training step."""
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    """The peak learning rate of the optimizer, AdamW."""
    warm_up: float = Field(default=0.0, ge=0, lt=1)
    """The fraction of the steps over which the learning rate rises, before it decays linearly to 0.
    0 keeps it constant."""
    weight_decay: float = Field(default=0.01, ge=0)
    """AdamW's weight decay."""
    imbalance: ImbalanceStrategy = "none"
    """The treatment of class imbalance. "weights" gives both classes the same total weight, and
    "undersample" keeps 1.5 repaid loans for each default. Calibration undoes both."""


class HeadOptions(ConfigModel):
    """Options of the dense head. A hidden layer of size 0 is omitted."""

    hidden: int = Field(default=0, ge=0, le=4096)
    """The size of the head's first ReLU layer. 0 omits the layer."""
    second_hidden: int = Field(default=0, ge=0, le=4096)
    """The size of the head's second ReLU layer. 0 omits the layer."""
    input_dropout: float = Field(default=0.0, ge=0, lt=1)
    """The dropout rate at the input of the head."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """The dropout rate after the head's first hidden layer."""


class WordNetworkOptions(HeadOptions):
    """Options of a network that learns its own word embeddings."""

    shape: Literal["average", "cnn", "bigru", "cnn-rnn"] = "average"
    """The architecture: the "average" of the word embeddings, a "cnn", a bidirectional GRU
    ("bigru"), or a CNN followed by a GRU ("cnn-rnn")."""
    dimensions: int = Field(default=100, ge=2, le=1024)
    """The size of each word embedding."""
    filters: int = Field(default=128, ge=1, le=1024)
    """The number of filters of the convolution."""
    kernel: int = Field(default=5, ge=1, le=15)
    """The width of the convolution, in words."""
    units: int = Field(default=64, ge=1, le=1024)
    """The hidden size of the GRU."""
    spatial_dropout: float = Field(default=0.3, ge=0, lt=1)
    """The dropout rate of whole embedding dimensions."""
