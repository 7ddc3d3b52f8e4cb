"""Opening a stored reference, which may be damaged or made to harm."""

from os import PathLike, fspath

from driftcr.data.limits import MAX_CLASSES
from driftcr.model.classifier import ClassProbabilities
from driftcr.model.misfit import MAX_RESIDUALS
from driftcr.model.prototypes import MAX_PROTOTYPES
from driftcr.model.reference import Reference
from driftcr.model.summary import METHODS
from driftcr.storage import formats, records
from driftcr.storage.checks import Sizes, check_record

# These bound the memory that a block of events takes, whatever a file claims.
_LONGEST_AXES = {
    "frequencies": 4096,
    "folds": 16,
    "odds": 8,
    "units": 512,
    # The number of a leaf is one byte.
    "depth": 8,
    "R": MAX_RESIDUALS,
    "stretches": 4096,
    "pieces": 4096,
    "slots": 672,
    "prototypes": MAX_PROTOTYPES,
    "levels": 256,
}


def load(path: str | PathLike[str], encoder: str | PathLike[str] | None = None) -> Reference:
    """Open a reference that `Reference.save` or `driftcr fit` wrote.

    `encoder` says where its text encoder is, if not where it was at the fit.

    >>> import tempfile, driftcr
    >>> X, y = [[i % 2 + i / 100] for i in range(60)], ["even", "odd"] * 30
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     driftcr.fit(X, y).save(f"{folder}/parity.ref")
    ...     driftcr.load(f"{folder}/parity.ref").classes
    ('even', 'odd')
    """
    data = records.read_file(formats.REFERENCE, path)
    reference = records.decode(formats.REFERENCE, Reference, data, str(path), _check)
    if encoder is not None and reference.schema.encoder:
        reference.schema.encoder.open(fspath(encoder))
    return reference


def _check(reference: Reference) -> None:
    schema, solver, embedding = reference.schema, reference.solver, reference.embedding
    if not 2 <= len(set(solver.classes)) == len(solver.classes) <= MAX_CLASSES:
        raise ValueError(f"it must have 2 to {MAX_CLASSES} distinct classes")
    check_record(reference, _sizes(reference))
    origin, extras, attribution = reference.origin, schema.extras, embedding.attribution
    names = tuple(field.name for field in schema.fields)
    predicts, has_amount = extras.prediction is not None, extras.amount is not None
    learned = isinstance(embedding.discriminants, ClassProbabilities)
    bins = attribution and attribution.thresholds
    agreements = {
        "fields": solver.fields == names and embedding.fields == len(names),
        "method": origin.method in METHODS and learned == (origin.method == "auto"),
        "order of time": origin.ordered == (solver.moves is not None),
        "prediction": predicts == bool(attribution and attribution.predicts)
        and (not predicts or len(extras.classes) == len(solver.classes)),
        "amount": has_amount == bool(attribution and attribution.unit),
        "scores": [score.class_name for score in extras.scores]
        == ([solver.classes[k] for k in bins.classes] if bins else []),
        "levels": all(each.start + len(each.key) <= schema.width for each in reference.levels),
        "attribution": (attribution is None) == (solver.attribution_means is None),
    }
    for subject, agrees in agreements.items():
        if not agrees:
            raise ValueError(f"its parts disagree on the {subject}")


def _sizes(reference: Reference) -> Sizes:
    """The axes that a `Shape` may name anywhere in a reference."""
    classes, inputs, embedding = len(reference.classes), reference.schema.width, reference.embedding
    return {
        **{axis: range(1, longest + 1) for axis, longest in _LONGEST_AXES.items()},
        "K": classes,
        "K-1": classes - 1,
        "inputs": inputs,
        "inputs+1": inputs + 1,
        "fields": len(reference.schema.fields),
        "probes": range(1, 2 * inputs + 1),
        "width": embedding.width,
        "T": embedding.discriminants.width,
        "C": embedding.checked.stop - embedding.checked.start,
        "attribution": embedding.attribution.width if embedding.attribution else 0,
    }
