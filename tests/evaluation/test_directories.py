import pytest

from redlesion.domain.grades import Eye
from redlesion.evaluation.directories import read_labelled_directory, read_valid_samples
from redlesion.imaging import simulate


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("a.jpg", "B.PNG", "007.jpg"):
        (tmp_path / "images" / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        "file,grade\nimages/a.jpg,0\nimages/B.PNG,2\nimages/007.jpg,4\n",
        "Our grades\r\n\r\nImage name;Retinopathy grade\r\na;0,0\r\n;\r\nb.png;2\r\nimages\\007.jpg;4\r\n",
        "grade\tfile\nNone\ta.jpg\nMODERATE\tB\nproliferative\t007\nungradable\tc\n",
    ],
)
def test_grade_spellings_and_table_dialects(directory, text):
    (directory / "labels.csv").write_text(text)
    assert {s.path.name: s.grade for s in read_labelled_directory(directory)} == {
        "a.jpg": 0,
        "B.PNG": 2,
        "007.jpg": 4,
    }


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,5", "not a grade"),
        ("a,1.5", "not a grade"),
        ("z,1", "no photograph"),
        ("a,1\na.jpg,2", "another grade"),
    ],
)
def test_invalid_row_is_named(directory, rows, cause):
    (directory / "labels.csv").write_text(f"file,grade\n{rows}\n")
    with pytest.raises(ValueError, match=f"row .*{cause}"):
        read_labelled_directory(directory)


def test_missing_labels_error_names_the_expected_files(directory):
    with pytest.raises(ValueError, match=r"labels\.csv"):
        read_labelled_directory(directory)


def test_photograph_is_fully_annotated_only_if_the_table_says_so(directory):
    (directory / "masks").mkdir()
    assert not any(sample.fully_annotated for sample in read_labelled_directory(directory))
    (directory / "labels.csv").write_text("file,grade,Fully annotated\na,,Yes\nB,2,no\n")
    assert {s.path.stem: (s.grade, s.fully_annotated) for s in read_labelled_directory(directory)} == {
        "a": (None, True),
        "B": (2, False),
        "007": (None, False),
    }


def test_fully_annotated_needs_masks_and_a_boolean(directory):
    (directory / "labels.csv").write_text("file,grade,fully_annotated\na,2,1\n")
    assert [sample.fully_annotated for sample in read_labelled_directory(directory)] == [False]
    (directory / "labels.csv").write_text("file,grade,fully_annotated\na,2,partly\n")
    with pytest.raises(ValueError, match=r"row 2.*yes or no, got 'partly'"):
        read_labelled_directory(directory)


def test_patient_and_eye_columns_are_read(directory):
    (directory / "labels.csv").write_text("id,file,grade,Patient ID,Eye\n1,a,0,007,OD\n2,B,2,,2\n")
    assert [(s.patient, s.eye) for s in read_labelled_directory(directory)] == [
        ("007", Eye.RIGHT),
        (None, None),
    ]


def test_groups_join_one_patient_and_resaved_copies(tmp_path):
    first, second, third = (simulate.simulate_grade(0, seed).jpeg() for seed in range(3))
    for name, data in {"a": first, "b": first + b"\0", "c": second, "d": third}.items():
        (tmp_path / f"{name}.jpg").write_bytes(data)
    (tmp_path / "labels.csv").write_text("file,grade,patient\na,0,\nb,0,\nc,0,7\nd,0,7\n")
    groups = [sample.group for sample in read_valid_samples(tmp_path)[0]]
    assert groups[0] == groups[1] != groups[2] == groups[3]
