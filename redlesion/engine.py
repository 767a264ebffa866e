"""Photograph to analysis. No SQL and no Streamlit."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from redlesion.detectors import Detector, ProgressCallback, ignore_progress, load_published
from redlesion.detectors.default import DefaultDetector, Detection
from redlesion.domain.analysis import Analysis
from redlesion.domain.grades import Eye, Status
from redlesion.domain.lesions import Settings
from redlesion.grading.assess import get_status, load_grader
from redlesion.grading.features import add_lesion_evidence
from redlesion.grading.selection import select, split_by_score
from redlesion.image_model.inspector import Inspector
from redlesion.imaging.fundus import DIAMETER, Fundus, normalise_fundus
from redlesion.imaging.limits import check_byte_count
from redlesion.imaging.loader import load_photograph
from redlesion.imaging.photograph import Photograph, UnreadableError
from redlesion.inference.cards import get_model_name
from redlesion.inference.devices import get_worker_count, resolve_device
from redlesion.inference.errors import DeviceError
from redlesion.inference.runtimes import Runtime
from redlesion.paths import MODELS

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Photograph
Input = TypeVar("Input")
Output = TypeVar("Output")


class Engine:
    """Loads the models once. Any number of threads may share one.

    `device` defaults to `REDLESION_DEVICE`, or to CUDA where it works. `models` is a directory that
    `redlesion train` wrote. With `exact`, the networks run in float32, as a reference.
    """

    def __init__(self, device: str | None = None, *, models: Path = MODELS, exact: bool = False) -> None:
        self.model_directory = Path(models)
        self.model = get_model_name(self.model_directory)
        self.grader = load_grader(self.model_directory)
        try:
            self._load_networks(Runtime(resolve_device(device), exact))
        except DeviceError as error:
            if resolve_device(device) == "cpu":
                raise
            logging.getLogger(__name__).warning("Using the CPU, since %s.", error)
            self._load_networks(Runtime("cpu", exact))
        self.settings = self.detector.settings
        self.workers = get_worker_count()
        # One forward pass fills two cores, and each concurrent pass costs 150 MB.
        pass_count = max(1, self.workers // 2) if self.device == "cpu" else self.workers
        self._inspector_pool, self._detector_pool = (
            ThreadPoolExecutor(pass_count),
            ThreadPoolExecutor(pass_count),
        )
        self._published: dict[str, Detector] = {}
        self._published_lock = threading.Lock()

    def _load_networks(self, runtime: Runtime) -> None:
        self.device = runtime.device
        self.inspector, self.detector = (
            Inspector(self.model_directory, runtime),
            DefaultDetector(self.model_directory, runtime),
        )

    def analyse(
        self,
        source: Source,
        *,
        detector: str = "default",
        settings: Settings | None = None,
        eye: Eye | None = None,
    ) -> Analysis:
        """Analyse one photograph.

        Args:
            source: A path, a file's bytes or a decoded photograph.
            detector: The detector whose lesions are listed.
            settings: θ and NMS for the listed lesions. The grade always comes from the default
                detector's lesions at the operating point.
            eye: The side, if the records state it. It guides the search for landmarks.

        Returns:
            The analysis. Invalid input gives the status `rejected`, not an exception.

        Raises:
            ModelError: A network failed to run.
        """
        return self.analyse_with_maps(source, detector=detector, settings=settings, eye=eye)[0]

    def analyse_with_maps(
        self,
        source: Source,
        *,
        detector: str = "default",
        settings: Settings | None = None,
        eye: Eye | None = None,
        progress: ProgressCallback | None = None,
    ) -> tuple[Analysis, Detection | None]:
        """`analyse`, with the default detector's maps unless the source was rejected."""
        width = height = None
        try:
            photograph = load_source(source)
            width, height = photograph.width, photograph.height
            fundus = normalise_fundus(photograph)
            analysis, detection = self._run_pipeline(fundus, eye)
        except UnreadableError as error:
            rejection = self.create_rejection(str(error), detector=detector)
            return replace(rejection, width=width, height=height), None
        if settings not in (None, self.settings) or detector != "default":
            analysis = self._reselect_lesions(
                analysis, fundus, detector, settings or self.settings, progress or ignore_progress
            )
        return analysis, detection

    def _run_pipeline(self, fundus: Fundus, eye: Eye | None) -> tuple[Analysis, Detection]:
        """Run the image model and the detector concurrently, apply θ and NMS, then grade."""
        inspection = self._inspector_pool.submit(self.inspector.inspect, fundus, eye)
        candidates, detection = self._detector_pool.submit(self.detector.detect_with_maps, fundus).result()
        lesions, faint = split_by_score(candidates, self.settings, fundus.field.diameter)
        scene = add_lesion_evidence(inspection.result(), detection.predictions, lesions, faint)
        assessment = self.grader.assess(lesions, scene)
        height, width = fundus.frame.original_shape
        status, reason = get_status(assessment, scene)
        return Analysis(
            status,
            reason,
            width,
            height,
            "default",
            self.model,
            self.settings,
            scene,
            assessment,
            candidates,
            lesions,
        ), detection

    def _reselect_lesions(
        self,
        analysis: Analysis,
        fundus: Fundus,
        detector: str,
        settings: Settings,
        progress: ProgressCallback,
    ) -> Analysis:
        """Replace the listed lesions with those of other `settings` or another `detector`; keep the grade."""
        scene, candidates = analysis.scene, analysis.candidates
        assert scene
        lesions = select(candidates, settings, scene.field_diameter)
        what_if = self.grader.assess(lesions, scene)
        if detector != "default":
            candidates = self.get_published_detector(detector).detect(fundus, scene, progress)
            lesions = select(candidates, settings, scene.field_diameter)
        return replace(
            analysis,
            detector=detector,
            settings=settings,
            candidates=candidates,
            lesions=lesions,
            what_if=what_if,
        )

    def analyse_many(self, sources: Iterable[Source]) -> Iterator[Analysis]:
        """`analyse` each source, in order, decoding ahead while the networks run."""
        return map_in_order(self.analyse, sources, self.workers)

    def create_rejection(self, reason: str, *, detector: str = "default") -> Analysis:
        return Analysis(Status.REJECTED, reason, None, None, detector, self.model, self.settings)

    def compute_vessel_map(self, source: Source) -> np.ndarray:
        """The two-stream method's vessel map, uint8 at the photograph's size."""
        fundus = normalise_fundus(load_source(source))
        detector = self.get_published_detector("two-stream")
        return fundus.frame.warp_to_original(detector.predict_vessel_map(fundus))  # type: ignore[attr-defined]

    def get_published_detector(self, name: str) -> Detector:
        with self._published_lock:
            if name not in self._published:
                self._published[name] = load_published(name, self.model_directory, self.device)
            return self._published[name]


def load_source(source: Source) -> Photograph:
    if isinstance(source, Photograph):
        return source
    if isinstance(source, str | os.PathLike):
        try:
            check_byte_count(Path(source).stat().st_size)
            source = Path(source).read_bytes()
        except OSError as error:
            raise UnreadableError(f"the file cannot be read: {error.strerror}") from error
    return load_photograph(bytes(source), min_side=DIAMETER)


def map_in_order(
    function: Callable[[Input], Output], inputs: Iterable[Input], workers: int
) -> Iterator[Output]:
    """Threaded `map` with bounded read-ahead, so that memory use is constant."""
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[Output]] = deque()
        for each in inputs:
            running.append(pool.submit(function, each))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


_shared: list[Engine] = []
_shared_lock = threading.Lock()


def get_shared_engine() -> Engine:
    """Return the process-wide engine, creating it on first use."""
    with _shared_lock:
        if not _shared:
            _shared.append(Engine())
        return _shared[0]
