from dataclasses import replace

from app.storage import assays
from app.storage.assays import StoredAssay

ASSAY = StoredAssay(tag="grade", sampled_at=1773464400.123456, value=24.31, sample_id="Ñ'; --")


def verdicts(database, *offered):
    with database.writing() as connection:
        return [(filing.status, filing.assay.id) for filing in assays.file(connection, offered)]


def test_an_assay_is_known_by_tag_time_and_sample(database):
    assert verdicts(database, ASSAY, ASSAY) == [("stored", 1), ("duplicate", 1)]
    assert verdicts(database, ASSAY, replace(ASSAY, value=1), replace(ASSAY, qualifier="<")) == [
        ("duplicate", 1),
        ("conflict", 1),
        ("conflict", 1),
    ]
    others = replace(ASSAY, tag="tail"), replace(ASSAY, sample_id=""), replace(ASSAY, sampled_at=1)
    assert verdicts(database, *others) == [("stored", 2), ("stored", 3), ("stored", 4)]
    with database.reading() as connection:
        assert assays.get(connection, 1) == replace(ASSAY, id=1)


def test_a_voided_assay_stays_voided_but_leaves_its_place_free(database):
    verdicts(database, ASSAY)
    with database.writing() as connection:
        assays.rewrite(connection, replace(ASSAY, id=1, voided=True))
    assert verdicts(database, ASSAY, replace(ASSAY, value=25)) == [("duplicate", 1), ("stored", 2)]
