import pytest
from scenes import BOOK, CARTON, PAIR, TABLE, TIN, render_blocks

import elmsight as es


def render_table(*blocks):
    return render_blocks([TABLE, *blocks])[0]


def test_an_unclear_scene_is_left_out_with_a_warning():
    scenes = [render_table(CARTON), render_table(*PAIR), render_table(BOOK)]
    with pytest.warns(UserWarning, match=r"\(number 2\), none is clearly the central one"):
        model = es.ObjectRecognizer().fit(scenes, ["carton", "book", "book"], [0, 1, 2], True)
    assert model.n_stored_.tolist() == [1, 1]
    assert model.predict(scenes[1:2]).tolist() == ["carton"]  # it still results about the nearest


def test_every_empty_scene_is_named_in_one_error():
    with pytest.raises(ValueError, match=r"\(number 1\).*\(number 3\)"):
        es.ObjectRecognizer().fit(
            [render_table(), render_table(CARTON), render_table()], "carton", locate=True
        )


def test_a_model_that_locates_takes_crops_as_they_are():
    model = es.ObjectRecognizer().fit([render_table(CARTON)], "carton", locate=True)
    crowded = render_table(TIN, CARTON, BOOK)
    regions = es.find_objects(crowded)
    model.teach([regions[0].frame], "tin")
    sightings = model.locate(crowded)
    identities = model.identify([region.frame for region in regions])
    assert [one.confidence for one in identities] == [one.confidence for one in sightings]
    assert [one.size for one in sightings] == [region.size for region in regions]
    assert sightings[0].label == "tin"
