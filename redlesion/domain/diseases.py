"""The coded list of diseases other than diabetic retinopathy that a reader can record."""

from enum import StrEnum


class DiseaseUrgency(StrEnum):
    """How soon a disease is referred. Each value names a row of the outcome table."""

    STANDARD = "other_disease"
    URGENT = "other_disease_urgent"
    SAME_DAY = "other_disease_same_day"


class Disease(StrEnum):
    """Most urgent first. The values are stored."""

    RETINAL_DETACHMENT = "retinal_detachment"
    ARTERY_OCCLUSION = "artery_occlusion"
    DISC_SWELLING = "disc_swelling"
    RETINITIS = "retinitis"
    VEIN_OCCLUSION = "vein_occlusion"
    WET_AMD = "wet_amd"
    TUMOUR = "tumour"
    MACULAR_HOLE = "macular_hole"
    GLAUCOMA = "glaucoma"
    DRY_AMD = "dry_amd"
    EPIRETINAL_MEMBRANE = "epiretinal_membrane"
    HYPERTENSIVE_RETINOPATHY = "hypertensive_retinopathy"
    OPTIC_ATROPHY = "optic_atrophy"
    NAEVUS = "naevus"
    CATARACT = "cataract"

    @property
    def label(self) -> str:
        return _DISEASES[self][0]

    @property
    def urgency(self) -> DiseaseUrgency:
        return _DISEASES[self][1]


_DISEASES = {
    Disease.RETINAL_DETACHMENT: ("Retinal detachment or tear", DiseaseUrgency.SAME_DAY),
    Disease.ARTERY_OCCLUSION: ("Retinal artery occlusion", DiseaseUrgency.SAME_DAY),
    Disease.DISC_SWELLING: ("Swollen optic disc", DiseaseUrgency.SAME_DAY),
    Disease.RETINITIS: ("Active retinitis or choroiditis", DiseaseUrgency.SAME_DAY),
    Disease.VEIN_OCCLUSION: ("Retinal vein occlusion", DiseaseUrgency.URGENT),
    Disease.WET_AMD: ("Wet macular degeneration", DiseaseUrgency.URGENT),
    Disease.TUMOUR: ("Suspected melanoma or other tumour", DiseaseUrgency.URGENT),
    Disease.MACULAR_HOLE: ("Macular hole", DiseaseUrgency.URGENT),
    Disease.GLAUCOMA: ("Suspected glaucoma", DiseaseUrgency.STANDARD),
    Disease.DRY_AMD: ("Dry macular degeneration", DiseaseUrgency.STANDARD),
    Disease.EPIRETINAL_MEMBRANE: ("Epiretinal membrane", DiseaseUrgency.STANDARD),
    Disease.HYPERTENSIVE_RETINOPATHY: ("Hypertensive retinopathy", DiseaseUrgency.STANDARD),
    Disease.OPTIC_ATROPHY: ("Pale optic disc", DiseaseUrgency.STANDARD),
    Disease.NAEVUS: ("Choroidal naevus", DiseaseUrgency.STANDARD),
    Disease.CATARACT: ("Cataract", DiseaseUrgency.STANDARD),
}
