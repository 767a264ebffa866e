"""The text of the model cards. Training adds the sources, counts and operating point of its run."""

from collections.abc import Sequence
from dataclasses import replace

from redlesion.detectors import default
from redlesion.detectors.default import scorer
from redlesion.domain.lesions import Settings
from redlesion.evaluation.samples import Sample
from redlesion.grading import assess
from redlesion.image_model import landmarks, outputs
from redlesion.inference.cards import Card
from redlesion.training.configs import Recipe

_IDRID = "IDRiD: Porwal, Pachade, Kamble, Kokare, Deshmukh, Sahasrabuddhe and Meriaudeau, Data 3(3):25, 2018. CC BY 4.0"
_PARAGUAY = "Paraguay: Castillo Benítez et al., Data in Brief, 2021, doi:10.5281/zenodo.4647952. Reported as CC BY 4.0"
_DEEPDRID = "DeepDRiD: Liu et al., Patterns 3(6):100512, 2022. Reported as CC BY-SA 4.0"
_HRF = "HRF: Budai, Bock, Maier, Hornegger and Michelson, Int. J. Biomedical Imaging, 2013. Reported as CC BY 4.0"
_CHASE = "CHASE_DB1: Fraz et al., IEEE Trans. Biomedical Engineering 59(9), 2012. Reported as CC BY 4.0"
_DDR = "DDR: Li, Gao, Wang, Guo, Liu and Kang, Information Sciences 501, 2019. Its licence is uncertain and may be non-commercial (reported as MIT and as CC BY-NC-SA 4.0)"
_RESNET = "ImageNet weights: timm/resnet18.a1_in1k"
_CREDITS = {
    "idrid": _IDRID,
    "idrid-lesions": _IDRID,
    "ddr": _DDR,
    "ddr-lesions": _DDR,
    "paraguay": _PARAGUAY,
    "deepdrid": _DEEPDRID,
    "hrf": _HRF,
    "chase": _CHASE,
    "odir": "ODIR-5K: Peking University and Shanggong Medical Technology; Li, Li, Hu, Wang and Kang, arXiv:2102.07978. Published for training classifiers, with no licence stated",
    "jsiec": "JSIEC: Cen et al., Nature Communications, 2021, doi:10.5281/zenodo.3477553. Open access, with no standard licence",
}
_SIMULATED = "Simulated pictures, and scikit-learn's two sample photographs (CC BY 2.0)"
_ONE_CAMERA = (
    "It learned from one camera's diseased eyes, so it marks healthy eyes too. It never changes a grade."
)
_SETTINGS = Settings().to_dict()

_CARDS = (
    Card(
        "detector",
        "The lesion network. It maps microaneurysms, haemorrhages, and hard and soft exudates, and gives its own opinion of the grade.",
        [_RESNET],
        [
            "A residual encoder, an additive decoder with four full-size maps, and two grade heads: one that grades each cell, and a linear one on the whole frame's pooled features."
        ],
        limits=["It does not mark new vessels, venous beading, IRMA or any other disease."],
        contract=default.CONTRACT,
    ),
    Card(
        "scorer",
        "Turns each of the lesion network's peaks into the probability that it is a lesion of that kind.",
        [],
        [
            "A logistic model for each kind, on the peak's height, size, shape and position, the most similar kind's map and, except for microaneurysms, the other peaks of its kind."
        ],
        limits=["The public masks leave out some true lesions, so the scores run low."],
        contract=scorer.CONTRACT,
    ),
    Card(
        "image",
        "The image network. It judges the whole photograph: the kind of view, its quality, other disease, emergencies, laser scars and the grade.",
        ["DINOv2 weights: timm/vit_small_patch14_dinov2.lvd142m, Apache-2.0", _SIMULATED],
        [],
        limits=[
            "It names no disease, and it misses some: most often early glaucoma and thin membranes.",
            "Nearly all the emergencies that it learned from came from one hospital.",
            "The outer eyes and the ultra-wide, infant, narrow and stitched views that it learned from are all simulated.",
        ],
        contract=outputs.CONTRACT,
    ),
    Card(
        "landmarks",
        "The landmark network. It finds the disc, the fovea and the side, and checks that a picture has a retina's colours.",
        [_RESNET, _SIMULATED],
        [
            "ResNet-18 to its third stage, with heat maps for the disc and fovea, averaged with the mirrored picture."
        ],
        limits=["Every fovea that people labelled for it came from one camera."],
        contract=landmarks.CONTRACT,
    ),
    Card(
        "forest",
        "Random forests that grade an eye from its marks' kinds, scores, areas and distances, and from both networks' opinions of the grade.",
        [],
        ["One monotonic forest for each step of the scale, so that more marks never lower the grade."],
        limits=[
            "It can only suspect proliferative disease, and never rules it out.",
            "Mild disease is often missed in small photographs.",
        ],
        contract=assess.CONTRACT,
    ),
    *(
        Card(name, summary, [_IDRID, *more], recipe, _SETTINGS, limits=[_ONE_CAMERA])
        for name, summary, more, recipe in (
            (
                "two-stream",
                "Two Fast R-CNN streams on VGG-16, for small and for large red lesions.",
                [_HRF, _CHASE, "ImageNet weights, downloaded on first use: timm/vgg16.tv_in1k"],
                ["FCN-8 for vessels, then each stream on its own candidates under the joint loss."],
            ),
            (
                "spiral-cnn",
                "Microaneurysms by spiral-sequence candidates and a small network.",
                [],
                ["Reinforcement sample learning on 24 px patches around the candidates."],
            ),
            (
                "haemorrhage-svm",
                "Haemorrhages by 23 colour and texture features and a polynomial SVM.",
                [],
                ["Linear, quadratic and cubic kernels are fitted; the best on validation photographs ships."],
            ),
            (
                "texture-svm",
                "Microaneurysms by local binary patterns and an RBF SVM.",
                [],
                ["36 texture features a candidate; the penalty is chosen on validation photographs."],
            ),
            (
                "faster-rcnn",
                "torchvision's Faster R-CNN for red lesions and hard exudates.",
                [_RESNET],
                ["ResNet-18 to its third stage, decoded to a stride of 4, trained whole on 160 px crops."],
            ),
        )
    ),
)

CARDS = {card.name: card for card in _CARDS}


def build_card(name: str, samples: Sequence[Sample], recipe: Sequence[str]) -> Card:
    """Return the card of the model `name`, with the credits of `samples` and the steps of `recipe` added."""
    card, sources = CARDS[name], {sample.source for sample in samples}
    credits = dict.fromkeys(credit for source, credit in _CREDITS.items() if source in sources)
    return replace(card, data=[*credits, *card.data], recipe=[*card.recipe, *recipe])


def describe_lesion_training(recipe: Recipe, samples: Sequence[Sample], factorised_count: int) -> list[str]:
    config, masked_count = recipe.lesion_network, sum(sample.masks is not None for sample in samples)
    start = "From random weights" if config.encoder else "Warm-started from earlier weights"
    inputs = f"{config.crop_size} px crops" if config.crop_size else "whole fields"
    steps = [
        f"{start}, it trained for {config.optimization.steps:,} steps on {inputs} of {masked_count} photographs with masks and of healthy eyes.",
        "Augmentation pastes real lesions into other eyes, and simulates dust, specks, sheen, text and other cameras.",
    ]
    if config.mine_hard_negatives:
        steps.append("Most crops of healthy eyes are centred on the earlier weights' false positives.")
    if fraction := config.initial_weight_fraction:
        steps.append(f"The result is averaged with earlier weights, which make up {fraction:.0%} of it.")
    if teacher := recipe.lesion_teacher:
        steps.append(
            f"Diseased eyes without masks are model-labelled by timm/{teacher.encoder}, tuned for {teacher.optimization.steps:,} steps."
        )
    steps.append(
        f"The grade heads trained on the cached features of {recipe.grade_heads.photograph_count:,} graded photographs, and of flipped copies that were made darker, hazier, blurred or smaller."
    )
    if factorised_count:
        steps.append(
            f"{factorised_count} convolutions are factorised for speed. The factors were trained to reproduce the whole network's outputs."
        )
    return steps


def describe_image_training(recipe: Recipe, samples: Sequence[Sample]) -> list[str]:
    config = recipe.image_network
    start = "Warm-started from earlier weights" if config.warm_start else "From DINOv2's weights"
    frozen = (
        f", with its first {config.frozen_block_count} blocks frozen" if config.frozen_block_count else ""
    )
    return [
        f"{start}, it trained for {config.optimization.steps:,} steps on draws from {len(samples):,} photographs and from simulated views and faults{frozen}.",
        "Each threshold allows a set rate of false alarms in the worst validation source.",
    ]
