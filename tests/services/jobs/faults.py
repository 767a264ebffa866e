"""A child process with a fake engine that executes a given failure."""

import os
import sys
from types import SimpleNamespace

import cv2
import numpy

from redlesion.domain.analysis import Analysis, Assessment
from redlesion.domain.grades import Eye, Grade, Status
from redlesion.domain.lesions import Settings
from redlesion.domain.scene import Disc, Point, Scene
from redlesion.inference.errors import DeviceError
from redlesion.services.jobs import child


def serve(failure):
    def analyse(data, eye):
        exec(failure, {"data": data, "os": os, "cv2": cv2, "numpy": numpy, "DeviceError": DeviceError})
        scene = Scene(1400, Disc(400, 700, 100), Point(800, 700), eye or Eye.LEFT)
        healthy = Assessment(Grade.NONE, 0, ())
        return Analysis(Status.GRADED, None, 1411, 1411, "default", "made-up", Settings(), scene, healthy)

    sys.modules["redlesion.engine"] = SimpleNamespace(
        get_shared_engine=lambda: SimpleNamespace(analyse=analyse)
    )
    child.serve_tasks()
