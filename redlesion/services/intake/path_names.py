"""Find a person's name in a file's path, so that it can be checked against the patient record.

A word counts as part of a name unless something explains it: the id, a date, photographic vocabulary,
the pattern's literal text, or its use in many patients' paths.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from redlesion.services.intake import patterns
from redlesion.storage import text

_VOCABULARY = frozenset(
    """
    left right both either eye eyes lefteye righteye od os ou le re links rechts auge oeil ojo droit gauche
    retina retinal retinopathy fundus macula macular mac fovea foveal disc disk optic onh nasal temporal
    superior inferior central centre center centred centered posterior anterior pole periphery peripheral
    field fields wide widefield external stereo mosaic montage dilated undilated mydriatic nonmyd
    color colour colored coloured rgb red green blue free redfree mono grey gray infrared flash cfp faf oct
    img imgs image images im pic pics picture pictures photo photos photograph photographs foto fotos bild
    capture captures scan scans shot snap snapshot screenshot frame dsc dscf dscn dcim whatsapp pxl
    file files folder data dataset dicom dcm jpg jpeg png tif tiff pdf zip raw original originals copy
    edited cropped resized final new old small large full thumb thumbnail untitled temp tmp misc other extra
    export exports exported import imports upload uploads download downloads desktop documents archive
    backup input output inbox batch series study exam examination visit visits session screening screen
    clinic hospital practice surgery site room van mobile unit north south east west camera cam card
    patient patients pat pt pid mrn id no nr subject case report reports list anon anonymous unknown
    retake repeat again first second third baseline follow followup up before after pre post
    dr diabetic diabetes normal healthy mild moderate severe proliferative npdr pdr dme grade graded
    train test val male female day today morning afternoon am pm week month year at of on in and the for
    monday tuesday wednesday thursday friday saturday sunday january february march july september
    october november december
    rechtes linkes netzhaut fond fondo derecho izquierdo olho occhio destro sinistro oog
    右眼 左眼 両眼 双眼 眼底 眼底写真 眼底照片 写真 照片 画像 黄斑 우안 좌안 안저
    topcon canon nikon zeiss kowa nidek optos optomed aurora icare centervue eidon drs drsplus remidio
    volk pictor visucam visuscout clarus maestro triton trc crystalvue forus huvitz heidelberg spectralis
    """.split()  # noqa: SIM905
)
_MONTHS_OR_NAMES = frozenset(("april", "may", "june", "august"))
_TOKEN = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")
_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_MIN_PATIENTS_SHARING = 3


@dataclass(frozen=True)
class PathSample:
    """A file's path, its patient's folded id, and that patient's name if it is known."""

    path: str
    code: str
    name: str = ""


class NameFinder:
    """Extracts names from the paths of one import.

    Args:
        samples: The import's paths that have an id.
        history: Recently filed paths.
        ignored: Texts whose words are not names.
        is_known_name: Whether a word is part of any registered patient's name.
    """

    def __init__(
        self,
        samples: Collection[PathSample],
        history: Collection[PathSample],
        ignored: Iterable[str],
        is_known_name: Callable[[str], bool],
    ) -> None:
        self._ignored = {word for each in ignored for word in text.split_words(_CAMEL_CASE.sub(" ", each))}
        self._ignored |= _find_shared_words(samples) | _find_shared_words(history)
        self._is_known_name = is_known_name
        codes = defaultdict(set)
        for sample in samples:
            for directory in _list_prefixes(sample.path)[:-1]:
                codes[directory].add(sample.code)
        self._shared_directories = {directory for directory, each in codes.items() if len(each) > 1}

    def find_name(self, path: str, code: str) -> str:
        """Return the most probable name in `path`, whose patient id is `code`, or an empty string.

        A single word counts only next to the id, or if it is a registered patient's name.
        """
        candidates = []
        for depth, prefix in enumerate(_list_prefixes(path)):
            component, id_count = _remove_id(prefix.rpartition("/")[2], code)
            words = [word for word in extract_name_words(component) if self._is_unexplained(word)]
            if not words or prefix in self._shared_directories:
                continue
            name = " ".join(words)
            is_abbreviation = len(name) < 3 or (len(name) == 3 and name.isupper())
            if is_full_name(name) or (not is_abbreviation and (id_count or self._is_known_name(name))):
                candidates.append((is_full_name(name), bool(id_count), depth, name))
        return max(candidates)[-1] if candidates else ""

    def _is_unexplained(self, word: str) -> bool:
        return not self._ignored.issuperset(text.split_words(word))


def extract_name_words(component: str) -> list[str]:
    """Return the words of one path component that may be part of a name, as written."""
    undated = re.sub(patterns.DATE, " ", text.sanitise_text(component), flags=re.IGNORECASE)
    tokens = [token for token in _TOKEN.findall(undated) if not re.search(r"\d", token)]
    words = [
        word
        for token in tokens
        if token.casefold() not in _VOCABULARY
        for word in _CAMEL_CASE.split(token)
        if len(word) > 1 and word.casefold() not in _VOCABULARY
    ]
    return [] if _MONTHS_OR_NAMES.issuperset(map(str.casefold, words)) else words


def is_full_name(name: str) -> bool:
    """Return whether `name` has several words. Each East Asian character counts as a word."""
    return len(text.split_words(re.sub("['’]", "", name))) > 1


def contains_name(code: str) -> bool:
    """Return whether a pattern captured a name with the id, as in `00501 Jo Muller`.

    Prefixes such as `AB 12`, `LEEDS_12` and `Leeds-A-12` are part of an id.
    """
    name = " ".join(extract_name_words(code))
    is_name = (is_full_name(name) and len(name) > 5) or (" " in code and name.istitle())
    return is_name and bool(re.search(r"[ _,^]", code) and re.search(r"\d", code))


def _find_shared_words(samples: Collection[PathSample]) -> set[str]:
    """Return the words that most patients' paths have, such as a camera's or a clinic's name."""
    codes, own_names, word_sets = defaultdict(set), set(), set()
    for sample in samples:
        words = set(text.split_words(" ".join(extract_name_words(patterns.strip_extension(sample.path)))))
        own_names |= words.intersection(text.split_words(sample.name))
        word_sets.add(frozenset(words))
        for word in words:
            codes[word].add(sample.code)
    min_patients = max(_MIN_PATIENTS_SHARING, len({sample.code for sample in samples}) // 4)
    if len(word_sets) == len(codes) == 1:  # every path has the same single word
        min_patients = 2
    return {word for word, each in codes.items() if len(each) >= min_patients} - own_names


def _list_prefixes(path: str) -> list[str]:
    """Return `a`, `a/b` and `a/b/c` for `a/b/c.jpg`."""
    parts = patterns.strip_extension(path.replace("\\", "/")).split("/")
    return ["/".join(parts[: index + 1]) for index in range(len(parts))]


def _remove_id(component: str, code: str) -> tuple[str, int]:
    """Return `component` with the id blanked, and the number of its occurrences."""
    return re.subn(rf"(?<!\d){re.escape(code)}(?!\d)", " ", component, flags=re.IGNORECASE)
