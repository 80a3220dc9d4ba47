"""Each way that a request can fail, in plain words with the next step."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from vrcli.credentials import setting
from vrcli.errors import Failure, ProviderError
from vrcli.models.endpoints import Endpoint
from vrcli.models.wire.common import Malformed, parse
from vrcli.redaction import Redactor
from vrcli.session.messages import Message, Reply, Text

_FILTERS = {
    *("content_filter", "content_policy_violation", "invalid_prompt", "moderation"),
    *("bio_policy", "cyber_policy", "misalignment_policy_violation"),
    "image_content_policy_violation",
}
_NO_CREDIT = {
    *("insufficient_quota", "billing_error", "billing_hard_limit_reached"),
    "credit_balance_exhausted",
}
_SPENT = re.compile(r"(spend|usage)_limit_(exceeded|reached)$|PerDay")
"""The names of limits that will not lift within a command."""
_NAMES_OF = {
    400: {
        *("invalid_request_error", "context_length_exceeded", "exceed_context_size_error"),
        *("tool_use_failed", "data_residency_mismatch"),
    },
    401: {"authentication_error"},
    403: {"permission_error"},
    404: {"not_found_error", "model_not_found"},
    429: {"rate_limit_error", "rate_limit_exceeded", "too_many_requests"},
    529: {"overloaded_error", "server_is_overloaded"},
}
"""An error inside a stream has no status, only a name."""


@dataclass
class ErrorReport:
    """An error as a provider reported it, read from any of the envelopes in use."""

    status: int
    names: set[str] = field(default_factory=set)
    """Its types and codes."""
    said: str = ""
    param: str = ""
    wait: float | None = None
    may_retry: bool = True

    @property
    def excess(self) -> int:
        """By how many tokens this one request is over a whole minute's allowance."""
        found = re.search(r"Limit (\d{1,12}), (?:Used \d+, )?Requested ~?(\d{1,12})", self.said)
        return max(int(found[2]) - int(found[1]), 0) if found and "TPM" in self.said else 0


def read_report(
    body: Any, status: int = 0, headers: Mapping[str, str] | None = None
) -> ErrorReport:
    """Read an error's body. One inside a stream has no status, so its names must give one."""
    headers = headers or {}
    # Azure can send `retry-after-ms: 0` beside `retry-after: 1`.
    wait = _seconds(headers.get("retry-after-ms"), 0.001) or _seconds(headers.get("retry-after"))
    report = ErrorReport(status, wait=wait, may_retry=headers.get("x-should-retry") != "false")
    _gather(body, report)
    if "API_KEY_INVALID" in report.names:
        report.status = 401  # which Gemini sends as a 400
    numbers = (int(name) for name in report.names if re.fullmatch(r"[45]\d\d", name))
    named = (status for status, names in _NAMES_OF.items() if names & report.names)
    about_images = any("image" in name for name in report.names)
    usual = 400 if about_images else 500
    report.status = report.status or max(named, default=0) or max(numbers, default=usual)
    return report


class Failures:
    """Words the failures of one model at one endpoint."""

    def __init__(self, endpoint: Endpoint, model_id: str) -> None:
        self._endpoint = endpoint
        self._model_id = model_id
        self._who = endpoint.provider.title
        self._variable = endpoint.provider.variable
        self._redact = Redactor()

    def reported(self, report: ErrorReport, *, prefilled: bool = False) -> Reply:
        """Raise the error that a provider reported. A content filter is a refusal, not an error."""
        if report.names & _FILTERS:
            parts = (Text(text=report.said),) if report.said else ()
            return Reply(message=Message(role="assistant", parts=parts), stop="refusal")
        kind, what, remedy = self._particular(report, prefilled) or self._explain(report.status)
        # Redacted before it is shortened, which could cut a key in two.
        said = " ".join(self._redact(report.said).split())[:300]
        # A 401 may quote both ends of the key, which no redactor would recognise.
        quote = f' It said: "{said}"' if said and report.status != 401 else ""
        passing = kind in ("rate_limit", "overloaded", "timeout") or report.status == 409
        retry = passing and report.may_retry
        raise ProviderError(f"{what}{quote} {remedy}", kind, retry=retry, wait=report.wait)

    def _particular(self, report: ErrorReport, prefilled: bool) -> tuple[Failure, str, str] | None:
        """The failures whose status alone would give the wrong advice."""
        who, other = self._who, "choose another model with --model"
        if any(map(_SPENT.search, report.names)):
            what = f"{who} says that a spending limit or quota is used up."
            return "rejected", what, f"Raise it in your account, wait for it to reset, or {other}."
        if report.names & _NO_CREDIT:
            return self._explain(402)
        if report.excess:
            what = f"One request is more than {who} allows this account in a minute."
            return "rejected", what, f"Waiting will not help: raise the limit, or {other}."
        if "tool_use_failed" in report.names:
            what = f"{self._model_id!r} wrote a tool call that {who} could not use."
            return "bad_reply", what, f"Try again, or {other}."
        advice = self._endpoint.provider.raise_context
        if advice and "exceed_context_size_error" in report.names:
            return "rejected", "The prompt is too long for the model.", f"To fit it, {advice}."
        if prefilled and report.status in (400, 422):
            remedy = (
                "This request ends with a prefill, the opening of the reply, which many models "
                f"refuse. Without it the test would be of another request, so {other}."
            )
            return "rejected", f"{who} rejected the request ({report.status}).", remedy
        return None

    def _explain(self, status: int) -> tuple[Failure, str, str]:
        who, model = self._who, repr(self._model_id)
        later = "Try again in a minute."
        match status:
            case 401 if not self._endpoint.key:
                return "auth", f"{who} needs a key (401).", self._new_key()
            case 401:
                return "auth", f"{who} did not accept the key (401).", self._new_key()
            case 402:
                return "rejected", f"{who} says the account has no credit.", "Check its billing."
            case 403:
                remedy = f"Check what the key may use. {self._new_key()}"
                return "auth", f"{who} denied access to {model} (403).", remedy
            case 404:
                remedy = f"Check the id in --model, and that {self._address()}."
                return "rejected", f"{who} has no model {model} at this address (404).", remedy
            case 429:
                remedy = "Try again later, or wait longer for it with --timeout."
                return "rate_limit", f"{who} is rate limiting these requests (429).", remedy
            case 408 | 504:
                return "timeout", f"{who} timed out before it answered ({status}).", later
            case 503 | 529:
                return "overloaded", f"{who} is overloaded ({status}).", later
        if status >= 500:
            return "overloaded", f"{who} had a server error ({status}).", later
        if status < 400:
            what = f"{who} answered with a redirect ({status}), which a key must not follow."
            return "rejected", what, f"Set {self._variable} to the final address."
        remedy = "Correct that, or choose another model with --model."
        return "rejected", f"{who} rejected the request ({status}).", remedy

    def unreachable(self) -> ProviderError:
        """The error for a connection that could not be made."""
        return ProviderError(
            f"The connection to {self._endpoint.host} failed. "
            f"Check the network, that the server is running, and that {self._address()}.",
            "connection",
            retry=True,
        )

    def cut_off(self) -> ProviderError:
        """The error for a stream that ended early."""
        return ProviderError(
            f"{self._who} ended its stream before the reply was complete, so the cut-off reply "
            "was not used. Try again.",
            "cut_off",
            retry=True,
        )

    def not_a_reply(self, what: str) -> ProviderError:
        """The error for a successful response that holds no reply."""
        return ProviderError(
            f"{self._endpoint.host} sent {what}, not a model's reply. "
            f"Check that {self._address()}, and that no proxy or sign-in page is in the way.",
            "bad_reply",
        )

    def _address(self) -> str:
        if not setting(self._variable):
            return "the provider is the one you meant"
        return f"{self._variable} is right (like {self._endpoint.provider.url})"

    def _new_key(self) -> str:
        command = f"`vr keys set {self._endpoint.name}`"
        if setting(variable := self._endpoint.provider.key_variable):
            return f"Put another key in {variable}, or unset it and run {command}."
        return f"Run {command} to store another key."


def _gather(body: Any, report: ErrorReport, depth: int = 0) -> None:
    if isinstance(body, bytes | str):
        data = body.encode(errors="replace") if isinstance(body, str) else body
        body = data.decode(errors="replace")
        with suppress(Malformed):
            body = parse(data.strip().removeprefix(b"[").removesuffix(b"]"))  # Gemini sends a list
    if isinstance(body, dict):
        body = body.get("error") or body
    if not isinstance(body, dict):
        if isinstance(body, str) and not body.lstrip().startswith("<"):
            report.said = body
        return
    report.names |= {str(body[name]) for name in ("type", "code") if body.get(name)}
    report.said = str(body.get("message") or body.get("detail") or report.said)
    report.param = str(body.get("param") or "")
    _gather_details(body, report)
    # OpenRouter's own message is only "Provider returned error".
    for metadata in _objects(body.get("metadata")):
        if metadata.get("reasons"):
            report.names.add("moderation")
        if metadata.get("raw") and not depth:
            _gather(metadata["raw"], report, depth + 1)


def _gather_details(body: dict[str, Any], report: ErrorReport) -> None:
    """Gemini gives its reason, its quota and its wait under `details`."""
    for detail in _objects(body.get("details")):
        report.names |= {str(detail[name]) for name in ("reason", "error_code") if name in detail}
        report.names |= {str(each.get("quotaId")) for each in _objects(detail.get("violations"))}
        report.wait = report.wait or _seconds(str(detail.get("retryDelay", "")).removesuffix("s"))


def _objects(value: object) -> list[dict[str, Any]]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _seconds(value: str | None, unit: float = 1.0) -> float | None:
    """The wait that a number or a date asks for, if it asks for one."""
    from email.utils import parsedate_to_datetime

    seconds = 0.0
    with suppress(ValueError, OverflowError):
        try:
            seconds = float(value or 0) * unit
        except ValueError:
            seconds = parsedate_to_datetime(str(value)).timestamp() - time.time()
    return seconds if 0 < seconds < math.inf else None
