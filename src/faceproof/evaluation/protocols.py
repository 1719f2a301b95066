"""Run benchmark protocols (Hörmann, sections 3.5.2 and 6.4.2)."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from faceproof.datasets.derived_pairs import all_pairs, reference_search
from faceproof.datasets.frame_clips import as_clips
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.protocols import Protocol
from faceproof.errors import UsageError
from faceproof.evaluation.clips import ClipView
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.figures import embedding_figures, score_figures
from faceproof.evaluation.results import Evaluation
from faceproof.evaluation.views import CLEAN
from faceproof.recognition.recognizer import Recognizer, backend_of, distinct_labels
from faceproof.storage.files import PathLike, file_sha256
from faceproof.storage.journal import cached_journal

OTHER_SYSTEM = "another system"  # The model of embeddings or scores that were read from a file.
CONVENTIONS = ("thesis", "insightface")


def evaluate(
    recognizer: Recognizer, data: PathLike, *, pairs: PathLike | None = None, protocol: str = "thesis"
) -> Evaluation:
    """Recognise the layout of a benchmark, and run its protocol.

    After an interruption, the same call goes on where the last one stopped.

    Args:
        recognizer: The model, with its detector and pooling.
        data: A benchmark's folder or file, a folder with a sub-folder for each person, a CSV file of labelled
            photos, or another system's embeddings or scores.
        pairs: A list of pairs to use instead of the set's own.
        protocol: "thesis", or "insightface" for figures that compare with those which that project publishes.

    Returns:
        The figures of the set's usual protocol, with those of any others in `variants`.

    Raises:
        DatasetError: The layout is unknown, a list is faulty, or no photo shows a face.
        UsageError: The protocol is unknown, or does not go with the recogniser's `pool`.

    Example:
        >>> result = faceproof.evaluate(faceproof.Recognizer(), "lfw", pairs="pairs.txt")
        >>> result.accuracy, result.tar_at_far["0.001"]
    """
    return evaluate_many(recognizer, [data], pairs=pairs, protocol=protocol)[0]


def evaluate_many(
    recognizer: Recognizer | Sequence[Recognizer],
    data: Sequence[PathLike],
    *,
    pairs: PathLike | None = None,
    protocol: str = "thesis",
) -> list[Evaluation]:
    """Run `evaluate` for each recogniser on each set. All sets are read first, so a faulty one is noticed at once.

    Args:
        recognizer: One recogniser, or a list of them.
        data: The sets, each as for `evaluate`.
        pairs: A list of pairs to use instead of each set's own.
        protocol: "thesis" or "insightface".

    Returns:
        The evaluations: all of the first recogniser in the order of `data`, then those of the next.

    Raises:
        DatasetError: A layout is unknown, a list is faulty, or no photo of a set shows a face.
        UsageError: The protocol is unknown, or does not go with a recogniser's `pool`.
    """
    recognizers = [recognizer] if isinstance(recognizer, Recognizer) else list(recognizer)
    if protocol not in CONVENTIONS:
        raise UsageError(f'There is no protocol "{protocol}". Choose from {", ".join(CONVENTIONS)}.')
    insightface = protocol == "insightface"
    backends = list(map(backend_of, recognizers))
    if any(backend.options.pool is not None and (insightface or not backend.takes_crops) for backend in backends):
        cause = "InsightFace's protocol" if insightface else "A model that takes whole photos"
        raise UsageError(f"{cause} is evaluated with the benchmark's own pooling. Leave out --pool.")
    sets = [[_with_default_tasks(variant) for variant in read_dataset(path, pairs)] for path in data]
    settings = [backend.settings_key for backend in backends]
    with cached_journal(list(map(str, data)), pairs, protocol, *settings) as journal:
        embedders = [Embedder(each, journal, mirror=insightface, simulates=False) for each in recognizers]
        return [
            _evaluate_set(embedder, label, variants, protocol)
            for embedder, label in zip(embedders, distinct_labels(recognizers), strict=True)
            for variants in sets
        ]


def _with_default_tasks(protocol: Protocol) -> Protocol:
    """Give a set that has only labels all its pairs, and a search among one reference photo of each person."""
    if protocol.pairs or protocol.searches or protocol.probes is not None:
        return protocol
    return replace(protocol, pairs=all_pairs(protocol), searches=(reference_search(protocol.samples),))


def _evaluate_set(embedder: Embedder, model: str, variants: list[Protocol], convention: str) -> Evaluation:
    backend = backend_of(embedder.recognizer)
    insightface = convention == "insightface"
    views = [CLEAN]
    if backend.options.pool is not None and variants[0].sets and variants[0].samples.embeddings is None:
        variants = [replace(as_clips(variants[0]), variant=backend.pooling.name)]
        views = [ClipView(pool=backend.pooling.name)]
    samples = variants[0].samples
    embedded = embedder(samples, views) if len(samples) else None
    is_other_system = embedded is None or samples.embeddings is not None
    if insightface and variants[0].layout == "IJB":
        variants = variants[1:]  # InsightFace pools by medium only.
    first, *others = (
        Evaluation(
            data=variant.name,
            layout=variant.layout,
            model=OTHER_SYSTEM if is_other_system else model,
            protocol=convention,
            variant=variant.variant,
            list_file=variant.list_file,
            list_sha256=file_sha256(Path(variant.list_file)) if variant.list_file else "",
            inpainter=None if is_other_system else backend.inpainter_name,
            **(score_figures(variant) if embedded is None else embedding_figures(variant, embedded, insightface)),
        )
        for variant in variants
    )
    return replace(first, variants=[replace(other, failures=[]) for other in others])
