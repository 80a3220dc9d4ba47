"""An outcome may come from a stranger's recording, so no spec and no reply may crash `vr`."""

from hypothesis import example, given, settings, strategies as st

from vrcli.errors import UsageError
from vrcli.reading.outcomes import parse_outcome
from vrcli.session.messages import Message, Text, ToolCall

KINDS = st.sampled_from(["choice:", "regex:", "contains:", "json:", "tool:"])
PIECES = ["a", "GO", ",", ".", "[0]", "$", "(", ")", "(?i)", "{9}", "|", "\\", "\u0130", "\u00b2"]
VALUES = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=6).map("".join)
REPLIES = VALUES | st.sampled_from(
    ['{"a": [1e999, NaN]}', '{"a": ' + "9" * 5000 + "}", "[" * 5000, "[[0]]", "null", "GO. a"]
)


@settings(max_examples=300)
@given(KINDS, VALUES, REPLIES)
@example("json:", "9" * 5000, "[0]")
def test_any_spec_is_refused_in_words_or_reads_any_text_or_call(kind, value, said):
    try:
        outcome = parse_outcome(kind + value)
    except UsageError:
        return
    for part in (Text(text=said), ToolCall(id="1", name="act", arguments=said)):
        assert isinstance(outcome.read(Message(role="assistant", parts=(part,))), str | None)
