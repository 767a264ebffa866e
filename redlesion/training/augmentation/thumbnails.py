"""Batched augmentation of thumbnails and their labels. Pixels are 0 to 255; a NaN label is unknown."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from redlesion.image_model.outputs import SIDE, Fault, View
from redlesion.inference.networks import scale_levels
from redlesion.training.augmentation import operations
from redlesion.training.augmentation.operations import choose_rows, draw_normal, draw_uniform, get_constant
from redlesion.training.configs import ImageConfig
from redlesion.training.trainer import Batch

_VIEW_INDEX = {view: index for index, view in enumerate(View)}
_WRONG_COLOUR_PROBABILITY = 0.015  # for each of swapped and monochrome
_POOR_SEVERITY = (0.25, 0.55)  # over this range of a fault's severity, the label "poor" rises from 0 to 1


def augment_thumbnails(batch: Batch, config: ImageConfig) -> Batch:
    """Return the network's input as "image", with the labels changed to match, and "fault" and "in view"."""
    labels = {name: tensor.clone() for name, tensor in batch.items() if name != "image"}
    images, is_inside = _transform_geometry(batch["image"].permute(0, 3, 1, 2).float(), labels, config)
    _simulate_atrophy(images, labels, config.atrophy_probability)
    images = _simulate_camera(images)
    labels["fault"] = torch.full_like(labels["view"], -1)
    _simulate_faults(images, labels, config.degradation_probability)
    _simulate_wrong_colours(images, labels)
    images = images + torch.randn_like(images[:, :1]) * draw_uniform(images, 0, 1.2) ** 2
    images = scale_levels(images.clamp(0, 255).round() * is_inside)
    return labels | {"image": images.contiguous(memory_format=torch.channels_last)}


def _transform_geometry(images: Tensor, labels: Batch, config: ImageConfig) -> tuple[Tensor, Tensor]:
    """Flip, rotate, zoom and shift, and cut a new aperture. Returns the images and their field masks."""
    is_real = ~labels["is simulated"]
    is_shifted = (draw_uniform(images).flatten() < config.shift_probability) & is_real
    zoom = 1 + draw_uniform(images).flatten() ** 2 * torch.where(is_shifted, 0.5, 0.24) * is_real
    reach = torch.where(is_shifted, 0.65, 1 - 1 / zoom)
    flip = draw_uniform(images, -1, 1, channels=2).flatten(1).sign()
    shift = draw_uniform(images, -0.8, 0.8, channels=2).flatten(1) * reach[:, None]
    shift[:, 1] *= 0.6
    angle = draw_normal(images, 0.16).flatten() * (draw_uniform(images).flatten() < 0.7) * is_real
    affine = operations.build_affine(angle, 1 / zoom, flip, shift)
    warped = operations.warp(
        torch.cat([images, images.amax(1, keepdim=True) > 0], 1), affine, images.shape[2]
    )
    warped = functional.interpolate(warped, SIDE, mode="bilinear", antialias=True)
    is_inside = (warped[:, 3:] > 0.7) & _draw_aperture(warped, is_real)

    # The linear part is a scaled rotation or reflection, so its inverse is its transpose, rescaled.
    points = (labels["landmarks"] * 2 - 1 - shift[:, None]) @ affine[..., :2] * zoom[:, None, None] ** 2
    in_view = functional.grid_sample(is_inside.float(), points.nan_to_num(9)[:, None], align_corners=False)
    labels["in view"] = in_view.flatten(1).round().where(points[..., 0].isfinite(), math.nan)
    labels["landmarks"] = (points + 1) / 2
    labels["left eye"] = labels["left eye"].where(flip[:, 0] > 0, 1 - labels["left eye"])
    is_hidden = is_shifted[:, None] & (labels["findings"] > 0)  # the disease may have left the view
    labels["findings"] = labels["findings"].masked_fill(is_hidden, math.nan)
    labels["grade"] = labels["grade"].masked_fill(is_shifted & (labels["grade"] > 0), -1)
    labels["poor"] = labels["poor"].masked_fill(is_shifted, math.nan)
    return warped[:, :3] / warped[:, 3:].clamp(min=0.5), is_inside


def _draw_aperture(images: Tensor, is_real: Tensor) -> Tensor:
    """Return round masks, some with the top, bottom or sides cut off as a sensor or a crop does."""
    x, y = operations.get_coordinates(images.shape[2], images.device)
    limits = draw_uniform(images, 0.68, 1, channels=2)
    is_cut = draw_uniform(images, channels=2) < get_constant((0.35, 0.1), images.device)
    limits = limits.where(is_cut & is_real.view(-1, 1, 1, 1), 1)
    return (torch.hypot(x, y) < 0.99) & (y.abs() < limits[:, :1]) & (x.abs() < limits[:, 1:])


def _simulate_atrophy(images: Tensor, labels: Batch, probability: float) -> None:
    """Paint a large pale patch into some real fields, in place, and label them as other disease.

    Without these, a grossly abnormal retina is classified as a processed picture or as no retina.
    A camera exposes for the patch, so the rest of the field darkens.
    """
    rows = choose_rows(images, probability)
    part, is_real = images[rows], ~labels["is simulated"][rows]
    if not is_real.any():
        return
    x, y = operations.get_coordinates(images.shape[2], images.device)
    distance = torch.hypot(x - draw_uniform(part, -0.45, 0.45), y - draw_uniform(part, -0.35, 0.35))
    raggedness = operations.draw_smooth_noise(part, 14) * draw_uniform(part, 0.02, 0.14)
    opacity = ((draw_uniform(part, 0.25, 0.6) + raggedness - distance) * draw_uniform(part, 8, 40)).clamp(
        0, 1
    )
    mottling = operations.draw_smooth_noise(part, 56) * draw_uniform(part, 0.03, 0.3)
    sclera = (
        get_constant((225, 190, 135), images.device) * (draw_normal(part, 0.1, channels=3) + mottling).exp()
    )
    atrophic = torch.lerp(part * draw_uniform(part, 0.2, 1), sclera.clamp(max=255), opacity)
    images[rows] = atrophic.where(is_real.view(-1, 1, 1, 1), part)
    labels["findings"][rows][is_real] = images.new_tensor((1, math.nan, math.nan))
    labels["grade"][rows][is_real] = -1
    labels["poor"][rows][is_real] = math.nan


def _simulate_camera(images: Tensor) -> Tensor:
    """Vary colour, lighting, tone curve and sharpness, and add specks, so that no camera predicts a label."""
    device = images.device
    x, y = operations.get_coordinates(images.shape[2], device)
    amounts = draw_uniform(images, -0.2, 1, channels=3) * get_constant((0.55, 0, 0.9), device)
    images = operations.mix_green(images, amounts * (draw_uniform(images) < 0.5)).clamp(min=0)
    exposure = (
        draw_uniform(images, -0.5, 0.3)
        + draw_normal(images, 0.13, channels=3)
        + draw_uniform(images, -0.55, 0.3) * (x**2 + y**2)
        + operations.draw_smooth_noise(images, 3) * draw_uniform(images, 0, 0.18)
    )
    strength = draw_uniform(images, 0, 2).clamp(max=1)
    images = 110 * (images / 110) ** (draw_uniform(images, -0.3, 0.3) * strength).exp()
    images = images * (exposure * strength).exp()

    rows = choose_rows(images, 0.4)  # a negative amount sharpens
    blurred = operations.blur(images[rows], draw_uniform(images[rows], 0.3, 0.6), radius=2)
    images[rows] = torch.lerp(images[rows], blurred, draw_uniform(images[rows], -2, 1.5).clamp(max=1))

    rows = choose_rows(images, 0.2)
    density = draw_uniform(images[rows], -10.5, -6).exp()
    sigma = draw_uniform(images[rows], 0.6, 2)
    specks = operations.blur((torch.rand_like(images[rows, :1]) < density).float(), sigma, radius=5)
    specks = specks * 2 * math.pi * sigma**2 * draw_uniform(images[rows], -25, 80)
    images[rows] += specks * get_constant((0.8, 1, 1.2), device)
    return images


def _simulate_faults(images: Tensor, labels: Batch, probability: float) -> None:
    """Degrade a part of the batch in place, each fault from barely visible to hopeless."""
    side = images.shape[2]
    x, y = operations.get_coordinates(side, images.device)
    chosen = choose_rows(images, probability)
    bounds = torch.linspace(chosen.start, chosen.stop, len(Fault) + 1).round().int().tolist()
    for index, fault in enumerate(Fault):
        rows = slice(*bounds[index : index + 2])
        part, severity = images[rows], draw_uniform(images[rows])
        if not len(part):
            continue
        mean = part[..., side // 4 : -side // 4, side // 4 : -side // 4].mean(dim=(2, 3), keepdim=True)
        if fault is Fault.DARK:  # down to a mean green level of 4
            part = part * (36 * (4 / 36) ** severity / mean[:, 1:2].clamp(min=1)).clamp(max=1)
        elif fault is Fault.BLURRED:
            part = operations.blur(part, 0.0014 * 9**severity * side, radius=side // 30)
        elif fault is Fault.HAZY:  # down to a twentieth of the contrast
            veil = 0.5 * mean + draw_uniform(part, 30, 100) * draw_normal(part, 0.1, channels=3).exp()
            part = torch.lerp(veil.expand_as(part), part, 0.65 * (0.05 / 0.65) ** severity)
        else:
            angle = draw_uniform(part, 0, 2 * math.pi)
            distance = x * angle.cos() + y * angle.sin() - (1.5 * severity - 0.75)
            part = part * (0.06 + 0.94 * (distance * draw_uniform(part, 1.5, 4)).clamp(0, 1))
        images[rows] = part
        low, high = _POOR_SEVERITY
        poor = ((severity.flatten() - low) / (high - low)).clamp(0, 1)
        labels["poor"][rows] = torch.where(poor == 1, 1, torch.maximum(labels["poor"][rows], poor))
        labels["fault"][rows] = index
        is_obscured = poor > 0.5
        labels["grade"][rows].masked_fill_(is_obscured & (labels["grade"][rows] > 0), -1)


def _simulate_wrong_colours(images: Tensor, labels: Batch) -> None:
    for view in (View.SWAPPED, View.MONOCHROME):
        rows = choose_rows(images, _WRONG_COLOUR_PROBABILITY)
        if view is View.SWAPPED:
            images[rows] = images[rows].flip(1)
        else:
            images[rows] = images[rows, 1:2] * (1.3 * draw_normal(images[rows], 0.02, channels=3).exp())
        labels["view"][rows].masked_fill_(
            labels["view"][rows] == _VIEW_INDEX[View.ORDINARY], _VIEW_INDEX[view]
        )
        labels["findings"][rows] = labels["poor"][rows] = math.nan
        labels["grade"][rows] = -1
