"""Run benchmark protocols (Hörmann, sections 3.5.2 and 6.4.2)."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from faceproof.datasets.clips import as_clips
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.pairing import all_pairs, reference_search
from faceproof.datasets.tables import Protocol
from faceproof.errors import FaceproofWarning, UsageError
from faceproof.evaluation.clips import ClipView
from faceproof.evaluation.embedding import Embedded, Embedder, cached_journal
from faceproof.evaluation.figures import (
    Figures,
    distractor_figures,
    identification_figures,
    pooled,
    verification_figures,
)
from faceproof.evaluation.results import Evaluation
from faceproof.evaluation.views import CLEAN
from faceproof.metrics.pair_scores import pair_scores
from faceproof.recognition.recognizer import Recognizer, backend_of, distinct_labels
from faceproof.storage.files import PathLike, file_sha256

OTHER_SYSTEM = "another system"  # The model of embeddings or scores that were read from a file.
CONVENTIONS = ("thesis", "insightface")


def evaluate(
    recognizer: Recognizer, data: PathLike, *, pairs: PathLike | None = None, protocol: str = "thesis"
) -> Evaluation:
    """Recognise the layout of `data`, and run its protocol. `protocol="insightface"` follows that project's."""
    return evaluate_many(recognizer, [data], pairs=pairs, protocol=protocol)[0]


def evaluate_many(
    recognizer: Recognizer | Sequence[Recognizer],
    data: Sequence[PathLike],
    *,
    pairs: PathLike | None = None,
    protocol: str = "thesis",
) -> list[Evaluation]:
    """`evaluate` for each recogniser and set. All sets are read first, and an interrupted call goes on."""
    recognizers = [recognizer] if isinstance(recognizer, Recognizer) else list(recognizer)
    if protocol not in CONVENTIONS:
        raise UsageError(f'There is no protocol "{protocol}". Choose from {", ".join(CONVENTIONS)}.')
    insightface = protocol == "insightface"
    backends = [backend_of(one) for one in recognizers]
    if any(backend.options.pool is not None and (insightface or not backend.takes_crops) for backend in backends):
        cause = "InsightFace's protocol" if insightface else "A model that takes whole photos"
        raise UsageError(f"{cause} is evaluated with the benchmark's own pooling. Leave out --pool.")
    sets = [[_completed(variant) for variant in read_dataset(one, pairs)] for one in data]
    settings = [backend.settings_key for backend in backends]
    with cached_journal(list(map(str, data)), pairs, protocol, *settings) as journal:
        return [
            _evaluate_set(Embedder(one, journal, mirror=insightface, simulates=False), name, variants, insightface)
            for one, name in zip(recognizers, distinct_labels(recognizers), strict=True)
            for variants in sets
        ]


def _evaluate_set(embed: Embedder, model: str, variants: list[Protocol], insightface: bool) -> Evaluation:
    views, backend = [CLEAN], backend_of(embed.recognizer)
    pooling, inpainter = backend.pooling, backend.inpainter_name
    if backend.options.pool is not None and variants[0].sets and variants[0].samples.embeddings is None:
        variants, views = [replace(as_clips(variants[0]), variant=pooling.name)], [ClipView(pool=pooling.name)]
    samples = variants[0].samples
    embedded = embed(samples, views) if len(samples) else None
    if embedded is None or samples.embeddings is not None:
        model, inpainter = OTHER_SYSTEM, None
    if insightface and variants[0].layout == "IJB":
        variants = variants[1:]  # it pools by medium only
    first, *others = (replace(_run(one, embedded, model, insightface), inpainter=inpainter) for one in variants)
    return replace(first, variants=[replace(other, failures=[]) for other in others])


def _completed(protocol: Protocol) -> Protocol:
    if protocol.pairs or protocol.searches or protocol.probes is not None:
        return protocol
    return replace(protocol, pairs=all_pairs(protocol), searches=(reference_search(protocol.samples),))


def _run(protocol: Protocol, embedded: Embedded | None, model: str, insightface: bool) -> Evaluation:
    figures: Figures = {}
    if embedded is None:
        assert protocol.pairs
        assert protocol.scores is not None
        figures = verification_figures(protocol.scores, protocol.pairs, on_grid=False)
        if figures["eer"] > 0.5 > figures["failed_pairs"] / figures["pairs"]:
            message = f"In {protocol.list_file}, impostors score higher than genuine pairs. Negate distances."
            warnings.warn(message, FaceproofWarning, stacklevel=2)
    else:
        vectors = embedded.vectors[0]
        if protocol.sets:
            scores, weights = protocol.samples.detector_scores, np.ones(len(vectors))
            if protocol.samples.contents is not None:  # clips, which bring their weights
                weights = embedded.norms[0]
            elif insightface and scores is not None:
                weights = embedded.norms[0] * scores
            vectors = pooled(vectors, protocol.sets, weights)
        if protocol.searches:
            figures |= identification_figures(vectors, protocol.searches)
        if protocol.pairs:
            figures |= verification_figures(
                pair_scores(vectors, protocol.pairs.indices), protocol.pairs, on_grid=insightface
            )
        if protocol.probes is not None and protocol.distractors is not None:
            people = protocol.samples.people()
            figures |= distractor_figures(vectors, people, protocol.probes, protocol.distractors, protocol.noisy_probes)
        figures |= {"images": len(protocol.samples), "failed_images": len(embedded.failed), "failures": embedded.failed}
    digest = file_sha256(Path(protocol.list_file)) if protocol.list_file else ""
    identity = (protocol.name, protocol.layout, model, CONVENTIONS[insightface], protocol.variant)
    return Evaluation(*identity, protocol.list_file, digest, **figures)
