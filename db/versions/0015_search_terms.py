"""Index each patient's issuer, and names with umlauts also by their transliteration."""

import re
import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_WORD = re.compile(r"\d+|[\u2e80-\ud7af]|[^\W\d_\u2e80-\ud7af]+")
_STROKED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_TRANSLITERATIONS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


def upgrade() -> None:
    """`visit_words` is derived, and the previous migration has queued every visit for a refresh."""
    db = op.get_bind()
    rows = []
    for patient_id, issuer, name in db.execute(sa.text("SELECT id, issuer, name FROM patients")):
        issuer, name = (unicodedata.normalize("NFKC", text).casefold() for text in (issuer, name))
        words = _split_words(f"{issuer} {issuer.translate(_TRANSLITERATIONS)}")
        words |= _split_words(name.translate(_TRANSLITERATIONS)) - _split_words(name)
        rows += [{"word": word, "owner_id": patient_id} for word in words]
    if rows:
        insert = "INSERT INTO patient_words (word, owner_id) VALUES (:word, :owner_id) ON CONFLICT DO NOTHING"
        db.execute(sa.text(insert), rows)


def _split_words(text: str) -> set[str]:
    decomposed = unicodedata.normalize("NFKD", text.translate(_STROKED))
    plain = unicodedata.normalize("NFC", "".join(c for c in decomposed if unicodedata.category(c)[0] != "M"))
    return {word[:40] for word in _WORD.findall(plain)}
