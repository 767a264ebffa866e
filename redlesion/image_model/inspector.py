"""Judge the whole photograph with the image and landmark networks."""

from pathlib import Path
from typing import TYPE_CHECKING

from redlesion.domain.grades import Eye
from redlesion.domain.scene import Scene
from redlesion.image_model import landmarks
from redlesion.image_model.gate import ImageThresholds, build_scene
from redlesion.image_model.outputs import CONTRACT, SIDE
from redlesion.image_model.predictions import predict_image
from redlesion.imaging.fundus import Fundus
from redlesion.inference.cards import Card
from redlesion.inference.runtimes import Network, Runtime

if TYPE_CHECKING:
    from torch import nn


class Inspector:
    def __init__(self, directory: Path, runtime: Runtime) -> None:
        self._networks = load_networks(directory, runtime)
        self._thresholds = ImageThresholds(**Card.read("image", directory).operating_point)

    def inspect(self, fundus: Fundus, known_eye: Eye | None = None) -> Scene:
        """Return the scene. `known_eye` is the side on record, which guides the search for the fovea.

        Raises:
            UnreadableError: The picture is not a colour photograph of a retina.
        """
        return build_scene(predict_image(*self._networks, fundus, known_eye), self._thresholds)


def load_networks(directory: Path, runtime: Runtime) -> tuple[Network, Network]:
    """Return the image network and the landmark network."""

    def build_image_network() -> "nn.Module":
        from redlesion.image_model.network import ImageNetwork

        return ImageNetwork()

    def build_landmark_network() -> "nn.Module":
        from redlesion.image_model.landmark_network import LandmarkNetwork

        return LandmarkNetwork()

    return (
        runtime.load(Card.read("image", directory, CONTRACT), directory, build_image_network, SIDE),
        runtime.load(
            Card.read("landmarks", directory, landmarks.CONTRACT), directory, build_landmark_network
        ),
    )
