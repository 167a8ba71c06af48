import pytest

from demur_model.errors import InstanceError
from demur_model.runtime import Model
from demur_service.pages.pasted_row import read_pasted
from tests.support.voting_model import voting_model

MANIFEST = Model(voting_model(), "votes").manifest


@pytest.mark.parametrize(
    "text",
    [
        "1,5\tNA\t\r\n",
        "1,5;NA;",
        '"1,5",NA,',
        "c\t1,5\tNA\t",
        '\ufeffnote\t Left_2\tleft_1\tleft_0\r\n"two\nlines\t"\t\tNA\t1,5\r\n',
    ],
)
def test_cells_stay_as_they_were_written(text):
    assert read_pasted(MANIFEST, text, [])["instance"] == {"left": ["1,5", "NA", ""]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row here"),
        ("left_0\tleft_1\tleft_2\n", "no row here"),
        ("7\t1\t2\t3", "4 cells, and the model 3 columns"),
        ("a\t1\t2\tb", "4 cells, and the model 3 columns"),
        ("left_0\tleft_1\n1\t2", "lack the column 'left_2'"),
        ("left_0,left_1,left_2\n1,5,2,3", "4 cells under 3 names"),
    ],
)
def test_a_row_that_could_land_in_the_wrong_columns_is_refused(text, cause):
    with pytest.raises(InstanceError, match=cause):
        read_pasted(MANIFEST, text, [])
