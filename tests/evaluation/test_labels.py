import pytest

from redlesion.evaluation.labels import read_labels


@pytest.mark.parametrize(
    "table_text",
    [
        "id_code,diagnosis\na,2\n",
        "image,level\na,2.0\n",
        "Image name,Retinopathy grade,Risk of macular edema \na,2,1\n",
        "image_id,adjudicated_dr_grade,adjudicated_dme\na.jpg,2,0\n",
        "image_id,patient_id,exam_eye,DR_SDRG,DR_ICDR\na,1,1,3,2\n",
        "image_id,image_path,DR level,Diagnosis\n9,images/a.jpg,moderate,cataract\n",
    ],
)
def test_headings_of_public_sets_are_recognised(tmp_path, table_text, capsys):
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / "a.jpg").touch()
    (tmp_path / "labels.csv").write_text(table_text)
    assert {path: row.grade for path, row in read_labels(tmp_path).items()} == {
        tmp_path / "images" / "a.jpg": 2
    }
    assert " as grade." in capsys.readouterr().err
