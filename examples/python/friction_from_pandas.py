"""Fits a block's friction to a pandas frame. The recording is synthetic, with a true friction of 0.3."""

from pathlib import Path

import pandas as pd

import stiction

DATA = Path(__file__).parents[1] / "data"

frame = pd.read_csv(DATA / "slide.csv")
fit = stiction.identify(stiction.load(DATA / "slide.xml"), frame, "friction")
print(fit)

interval = fit["friction"].interval
assert interval is not None and interval[0] < 0.3 < interval[1]
