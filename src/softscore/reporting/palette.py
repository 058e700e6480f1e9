"""The colour of each meaning, for every page and plot.

Colour is never the only cue: a status has a symbol, a line has a dash pattern, and a bar has a
label or a direction.
"""

MODEL = "#1f5fa8"
"""The model, its predictions and its results on the test sample."""
MODEL_VARIANT = "#56b4e9"
"""The same model with fewer inputs, or with another ranking."""
BENCHMARK = "#9a4f96"
"""What the model is compared with: a grade, a bureau score, another recipe or a paper."""
TRAINING = "#c2b59b"
"""The training sample."""
FAVOURABLE = "#007a66"
"""A passed check, an approval, a repaid loan, or a lower PD."""
ATTENTION = "#e69f00"
"""What a person must review: an open finding, a referral, or a part to supply."""
ADVERSE = "#b8321a"
"""A failed check, a decline, a default, or a higher PD."""
TEXT = "#1c2733"
NEUTRAL = "#8a96a3"
"""Axes, reference lines and quantities that are neither good nor bad."""

CSS_COLORS = {
    "model": MODEL,
    "benchmark": BENCHMARK,
    "training": TRAINING,
    "favourable": FAVOURABLE,
    "attention": ATTENTION,
    "adverse": ADVERSE,
    "text": TEXT,
    "neutral": NEUTRAL,
}
"""The custom properties of the style sheet."""
