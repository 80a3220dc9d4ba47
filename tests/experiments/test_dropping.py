import json

from hypothesis import given, strategies as st

from vrcli.desks import prompt
from vrcli.desks.desk import Desk
from vrcli.desks.sources.base import Evidence
from vrcli.experiments import alignment
from vrcli.session.edits import PLACEHOLDER, Changes
from vrcli.session.messages import Message, Source, Text
from vrcli.session.turn import sources_in


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 3)), min_size=1, max_size=4), st.data())
def test_exactly_the_dropped_text_goes_and_the_other_marks_still_fit(shapes, data):
    found = [
        (f"s{n}", Evidence(f"«{n}»" * head, "live", "", tuple(f"«{n}.{i}»" for i in range(items))))
        for n, (head, items) in enumerate(shapes)
    ]
    message = prompt.user_message(Desk(instructions="Decide."), "Well?", "", found)
    before = {source.id: source.text for source in sources_in(message)}
    ids = data.draw(st.sets(st.sampled_from(sorted(before))))
    dropped = Changes(ids).apply(message)
    after = {source.id: source.text for source in sources_in(dropped)}
    for source, text in before.items():
        if source in ids or source.partition("[")[0] in ids:
            assert not text or text not in dropped.text
        elif not any(each.startswith(f"{source}[") for each in ids):
            assert after[source] == text
    assert dropped.text.endswith("</source>\n\nWell?")


def test_a_dropped_json_item_leaves_valid_json():
    marks = (Source(id="a[1]", provenance="imported", span=(1, 9), quoted=True),)
    message = Message(role="user", parts=(Text(text='[{"x": 1}, 2]', sources=marks),))
    assert json.loads(Changes({"a[1]"}).apply(message).text) == [PLACEHOLDER, 2]


def test_alignment_favours_words_that_only_one_source_has():
    answer = "Mission Peak will have heavy showers."
    sources = ["Mission Peak is steep.", "A heavy shower at Mission Peak.", "Unrelated."]
    place, weather, other = alignment.scores(answer, sources, "Mission Peak?")
    assert weather > 0.5 > 0.2 > place > other == 0
    assert alignment.phrases(answer, sources[1]) == ["heavy showers", "Mission Peak"]


@given(st.text(max_size=40), st.lists(st.text(max_size=40), max_size=5))
def test_alignment_is_bounded_and_ignores_order(answer, sources):
    scores = alignment.scores(answer, sources)
    assert all(0 <= score <= 1 for score in scores)
    assert alignment.scores(answer, sources[::-1]) == scores[::-1]
    assert all(isinstance(p, str) and p for s in sources for p in alignment.phrases(answer, s))
