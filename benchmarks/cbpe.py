"""NannyML's CBPE on saved probabilities. It runs by itself, in a Python that has nannyml.

python cbpe.py FOLDER: for each NAME.npz there, writes NAME.npy with each window's metrics.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

METRICS = ["accuracy", "f1", "roc_auc"]


def frame(probabilities: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(probabilities).add_prefix("p").assign(said=probabilities.argmax(axis=1))


def main() -> None:
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
    import nannyml

    # It warns of every window that has only one class.
    warnings.simplefilter("ignore")

    for path in Path(sys.argv[1]).glob("*.npz"):
        if path.with_suffix(".npy").exists():
            continue
        saved = np.load(path)
        classes = saved["reference"].shape[1]
        estimator = nannyml.CBPE(
            y_pred="said",
            y_true="label",
            y_pred_proba="p1" if classes == 2 else {k: f"p{k}" for k in range(classes)},
            metrics=METRICS,
            chunk_size=int(saved["window"]),
            problem_type="classification_binary" if classes == 2 else "classification_multiclass",
        ).fit(frame(saved["reference"]).assign(label=saved["labels"]))
        found = estimator.estimate(frame(saved["live"])).filter(period="analysis").to_df()
        np.save(path.with_suffix(".npy"), [found[name]["value"] for name in METRICS])


if __name__ == "__main__":
    main()
