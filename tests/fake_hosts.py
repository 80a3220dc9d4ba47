"""How each provider and gateway differs from the plain `FakeProvider`, after its docs or source.

Each function takes a `respond` and gives one that answers as that host would:

    provider.respond = deepseek(hiker)
"""

import hashlib
import json
import random
import threading
import time

from fake_provider import STREAM, Raw, Seen, error, events_of, whole

UNSIGNED = "skip_thought_signature_validator"


def _stream(seen, body, headers=None):
    return Raw(200, STREAM | (headers or {}), "".join(events_of(seen, body)))


def _replies(seen):
    return [each for each in seen.body["messages"] if each["role"] == "assistant"]


def _message(body):
    return body["choices"][0]["message"]


def _ignoring_tool_choice(seen):
    return Seen(
        seen.wire,
        seen.path,
        seen.headers,
        {k: v for k, v in seen.body.items() if k != "tool_choice"},
    )


def eager(respond):
    """A model that calls a tool whenever it has one and a result is missing."""

    def answer(seen):
        if seen.tools and "No content" in seen.text:
            return [(seen.tools[0], {})]
        return respond(seen)

    return answer


def ollama(respond, context=4096):
    """It ignores `tool_choice`, has short random ids, and cuts a prompt to fit its context.

    Old messages go first (server/prompt.go). What is still too long keeps only its end.
    """
    ids = random.Random(0)

    def answer(seen):
        seen = _ignoring_tool_choice(seen)
        system = [each for each in seen.body["messages"] if each["role"] == "system"]
        rest = [each for each in seen.body["messages"] if each["role"] != "system"]
        while len((seen := _with(seen, system + rest)).text) > 4 * context and len(rest) > 1:
            rest = rest[1:]
        if len(seen.text) > 4 * context:
            seen = _with(seen, [{"role": "user", "content": seen.text[-2 * context :]}])
        body = whole(seen, eager(respond)(seen)) | {"system_fingerprint": "fp_ollama"}
        stamp = {"id": f"chatcmpl-{ids.randrange(999)}", "created": int(time.time())}
        return _stream(seen, body | stamp)

    return answer


def _with(seen, messages):
    return Seen(seen.wire, seen.path, seen.headers, seen.body | {"messages": messages})


def gemini(respond):
    """It signs the first call of each reply, wants that back, and sends errors in a list."""

    def answer(seen):
        for message in _replies(seen):
            for call in message.get("tool_calls", [])[:1]:
                given = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                if given not in (f"signed {call['id']}", UNSIGNED):
                    return Raw(400, body=[_unsigned_error()])
        body = whole(seen, respond(seen))
        for call in _message(body).get("tool_calls", [])[:1]:
            call["extra_content"] = {"google": {"thought_signature": f"signed {call['id']}"}}
        return _stream(seen, body)

    return answer


def _unsigned_error():
    said = "Function call is missing a thought_signature in functionCall parts."
    return {"error": {"code": 400, "message": said, "status": "INVALID_ARGUMENT"}}


def openrouter(respond):
    """Gemini behind it: the signature is in `reasoning_details`, and errors are wrapped."""
    thought = {"type": "reasoning.text", "text": "I had better look first.", "index": 0}
    thought["signature"] = "over the whole text"

    def details(call):
        return [thought, {"type": "reasoning.encrypted", "id": call["id"], "data": "signed"}]

    def answer(seen):
        for message in _replies(seen):
            for call in message.get("tool_calls", [])[:1]:
                given = message.get("reasoning_details", [])
                if given != details(call) and [each.get("data") for each in given] != [UNSIGNED]:
                    metadata = {"raw": json.dumps(_unsigned_error()), "provider_name": "Google"}
                    return error(400, "Provider returned error", code=400, metadata=metadata)
        body = whole(seen, respond(seen))
        for call in _message(body).get("tool_calls", [])[:1]:
            _message(body)["reasoning_details"] = details(call)
        return _stream(seen, body)

    return answer


def deepseek(respond, thinking=3000):
    """It thinks at length first, and wants `reasoning_content` back when there are tools."""

    def answer(seen):
        if seen.body.get("tools") and not all("reasoning_content" in m for m in _replies(seen)):
            said = "The `reasoning_content` in the thinking mode must be passed back to the API."
            return error(400, said, type="invalid_request_error")
        fits = seen.body["max_tokens"] > thinking
        body = whole(seen, respond(seen) if fits else "")
        _message(body)["reasoning_content"] = "Let me think."
        if not fits:
            body["choices"][0]["finish_reason"] = "length"
            body["usage"]["completion_tokens"] = seen.body["max_tokens"]
        return _stream(seen, body)

    return answer


def groq(respond, tokens_a_minute=6000):
    """It rejects unknown fields, counts the ceiling as tokens, and fails on a forbidden call."""

    def answer(seen):
        if any("reasoning_content" in each for each in _replies(seen)):
            return error(400, "'messages.2' : property 'reasoning_content' is unsupported")
        if too_large := _too_large(seen, tokens_a_minute, 413):
            return too_large
        said = eager(respond)(_ignoring_tool_choice(seen))
        if not isinstance(said, str) and not seen.tools:
            message = "Tool choice is none, but model called a tool"
            return error(400, message, type="invalid_request_error", code="tool_use_failed")
        body = whole(seen, said)
        _message(body)["reasoning"] = "Let me think."
        return _stream(seen, body)

    return answer


def _too_large(seen, limit, status):
    wanted = len(seen.text) // 4 + (seen.body.get("max_tokens") or seen.body["max_output_tokens"])
    said = f"Request too large on tokens per minute (TPM): Limit {limit}, Requested {wanted}."
    return wanted > limit and error(status, said, type="tokens", code="rate_limit_exceeded")


def low_tier(respond):
    """OpenAI, for an account whose tokens a minute are fewer than the usual output ceiling."""
    return lambda seen: _too_large(seen, 1800, 429) or respond(seen)


def older_responses(respond):
    """An Azure deployment or older OpenAI model, with no encrypted reasoning or breakpoints."""

    def answer(seen):
        if "include" in seen.body:
            return error(
                400, "Encrypted content is not supported with this model.", param="include"
            )
        if "prompt_cache_options" in seen.body:
            return error(400, "Not supported on this model.", param="prompt_cache_options")
        return respond(seen)

    return answer


def gpt_over_chat(respond):
    """GPT-5.6 or later behind a gateway."""

    def answer(seen):
        if "max_tokens" in seen.body:
            said = "'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            return error(400, said, param="max_tokens")
        if seen.body.get("tools") and seen.body.get("reasoning_effort") != "none":
            said = "Function tools with reasoning_effort are not supported in /v1/chat/completions."
            return error(400, said, param="reasoning_effort")
        return respond(seen)

    return answer


def one_at_a_time(respond, seconds):
    """A server with one slot, and a queue for it."""
    slot = threading.Lock()

    def answer(seen):
        with slot:
            time.sleep(seconds)
        return respond(seen)

    return answer


def rate_limited(respond, requests, seconds, *, says_when=True):
    """At most so many requests in any stretch of so many seconds."""
    lock, served = threading.Lock(), []

    def answer(seen):
        with lock:
            now = time.monotonic()
            served[:] = [at for at in served if at > now - seconds]
            if len(served) >= requests:
                wait = {"retry-after-ms": str(int(1000 * (served[0] + seconds - now)) + 1)}
                return error(429, "Rate limit reached for requests.", wait if says_when else {})
            served.append(now)
        return respond(seen)

    return answer


def caching_gateway(respond, sign, *, keyed_on="messages", obeys=False):
    """It replays its first reply to each request, and `sign` is all that gives a replay away."""
    lock, kept = threading.Lock(), {}

    def answer(seen):
        if obeys and "no-cache" in seen.headers.get("cache-control", ""):
            return respond(seen)
        prompt = seen.body.get("messages") or seen.body["input"]
        key = json.dumps(seen.body if keyed_on == "body" else prompt)
        with lock:
            if key not in kept:
                kept[key] = (said := respond(seen)), whole(seen, said)
                return _stream(seen, kept[key][1], {"x-cache": "MISS"} if sign == "header" else {})
        said, first = kept[key]
        if sign == "bytes":
            return _stream(seen, first)
        body = whole(seen, said)
        if sign == "usage":
            return _stream(seen, body | {"usage": dict.fromkeys(body["usage"], 0)})
        return _stream(seen, body, {"cf-aig-cache-status": "HIT"})

    return answer


class Billing:
    """Bills input as Anthropic does, and OpenAI from GPT-5.6, in units of one plain token.

    A prefix is written at a breakpoint for 1.25, and read for 0.1 at the same breakpoint once the
    reply that wrote it has begun. OpenAI adds a breakpoint at the end unless told not to.
    """

    def __init__(self, respond, latency=0.05):
        self.respond, self.latency = respond, latency
        self.bills, self.sizes, self.written, self._cache = [], [], 0, set()

    def __call__(self, seen):
        digest, size, marked = hashlib.sha256(json.dumps(seen.body.get("tools")).encode()), 0, []
        for block in self._blocks(seen.body):
            plain = {k: v for k, v in block.items() if "cache" not in k}
            digest.update(json.dumps(plain, sort_keys=True).encode())
            size += len(json.dumps(plain)) // 4
            if plain != block:
                marked.append((size, digest.hexdigest()))
        if len(marked) > 4:
            return error(400, "A maximum of 4 blocks with cache_control may be provided.")
        explicit = seen.body.get("prompt_cache_options") == {"mode": "explicit"}
        if seen.wire == "responses" and not explicit:
            marked.append((size, digest.hexdigest()))
        marked = [each for each in marked if each[0] >= 1024]
        read = max((at for at, key in marked if key in self._cache), default=0)
        written = max((at for at, _ in marked), default=0) - read
        time.sleep(self.latency)
        self._cache.update(key for _, key in marked)
        self.written += written
        self.sizes.append(size)
        self.bills.append(0.1 * read + 1.25 * written + size - read - written)
        body = whole(seen, self.respond(seen))
        if seen.wire == "anthropic":
            counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
            body["usage"] |= counts | {"input_tokens": size - read - written}
        else:
            counts = {"cached_tokens": read, "cache_write_tokens": written}
            body["usage"] |= {"input_tokens": size, "input_tokens_details": counts}
        return _stream(seen, body)

    @staticmethod
    def _blocks(body):
        yield from body.get("system", [])
        for item in body.get("messages") or body["input"]:
            content = item.get("content", item.get("output", [item]))
            yield from (
                [{"type": "input_text", "text": content}] if isinstance(content, str) else content
            )
