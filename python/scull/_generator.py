"""Generates text with a language model.

The library runs on a thread of its own, and hands its text over through a queue. A callback on the
caller's thread could not be interrupted, because ctypes discards what a callback raises.
"""

import ctypes
import queue
import threading
from collections import abc
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from scull._errors import InvalidError
from scull._handles import Handle, Resource
from scull._library import (
    CAnswer,
    CGeneratorOptions,
    CMessage,
    CRequest,
    OnText,
    StrPath,
    c_integer,
    c_optional_text,
    c_path,
    c_text,
    c_texts,
    library,
)

# A text to continue, or messages to answer through the chat template, each with a "role" and a
# "content".
Prompt = str | Sequence[Mapping[str, str]]

# In the order of their SCULL_STOP numbers.
_STOP_REASONS = ("stop_token", "stop_text", "max_tokens", "context_full", "cancelled")


@dataclass(frozen=True, kw_only=True)
class GenerationOptions:
    """How to choose tokens and when to stop. None is the model's default."""

    max_tokens: int | None = None
    temperature: float | None = None  # 0 always takes the likeliest token.
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float | None = None
    seed: int = 0
    # The answer ends before any of these texts, and at these tokens as at the model's own.
    stop_texts: Sequence[str] = ()
    stop_ids: Sequence[int] = ()


@dataclass(frozen=True)
class Answer:
    text: str
    token_ids: list[int]  # All that were generated, with the stop token.
    stop_reason: str  # "stop_token", "stop_text", "max_tokens" or "context_full".
    prompt_tokens: int
    reused_tokens: int  # Those of the prompt that the cache held from an earlier request.
    prompt_tokens_per_s: float
    tokens_per_s: float


def _message(message: Mapping[str, str]) -> CMessage:
    if not isinstance(message, Mapping) or set(message) != {"role", "content"}:
        raise InvalidError(f"a message must have just a 'role' and a 'content', unlike {message!r}")
    return CMessage(c_text(message["role"]), c_text(message["content"]))


def _request(prompt: Prompt, options: GenerationOptions) -> CRequest:
    # The library reads 0 in these two as the model's default.
    if options.max_tokens == 0 or options.repetition_penalty == 0:
        raise InvalidError("max_tokens and repetition_penalty must be positive")
    texts = [options.stop_texts] if isinstance(options.stop_texts, str) else options.stop_texts
    ids = [c_integer("a stop id", token) for token in options.stop_ids]
    request = CRequest(
        max_tokens=c_integer("max_tokens", options.max_tokens or 0),
        repetition_penalty=options.repetition_penalty or 0,
        seed=c_integer("seed", options.seed),
        stop_texts=c_texts(texts),
        stop_text_count=len(texts),
        stop_ids=(ctypes.c_int64 * len(ids))(*ids),
        stop_id_count=len(ids),
    )
    if options.temperature is not None:
        request.temperature = ctypes.pointer(ctypes.c_double(options.temperature))
    if options.top_k is not None:
        request.top_k = ctypes.pointer(ctypes.c_int64(c_integer("top_k", options.top_k)))
    if options.top_p is not None:
        request.top_p = ctypes.pointer(ctypes.c_double(options.top_p))
    if isinstance(prompt, str):
        request.text = c_text(prompt)
    else:
        request.messages = (CMessage * len(prompt))(*map(_message, prompt))
        request.message_count = len(prompt)
    return request


def _answer(view: CAnswer) -> Answer:
    return Answer(
        ctypes.string_at(view.text, view.text_bytes).decode(errors="replace"),
        view.token_ids[: view.token_count],
        _STOP_REASONS[view.stop_reason] if view.stop_reason < len(_STOP_REASONS) else "other",
        view.prompt_tokens,
        view.reused_tokens,
        view.prompt_tokens_per_s,
        view.tokens_per_s,
    )


class Generator(Resource):
    """A language model with its cache. Calls from several threads take turns."""

    def __init__(
        self,
        path: StrPath,
        *,
        device: str = "cpu",
        threads: int = 0,
        precision: str | None = None,
        weight_bits: int = 0,
        most_sequences: int = 16,
        ignored_settings: str | None = None,
    ) -> None:
        """Opens a Hugging Face folder, "hf:OWNER/NAME", a PEFT adapter's folder or an export.

        `weight_bits` 8 or 4 holds the weights in blocks. `most_sequences` are answered at once.
        `ignored_settings` lists, with commas, keys of the model's files that are not to be refused.
        """
        options = CGeneratorOptions(
            device=c_text(device),
            threads=c_integer("threads", threads),
            precision=c_optional_text(precision),
            weight_bits=c_integer("weight_bits", weight_bits),
            most_sequences=c_integer("most_sequences", most_sequences),
            ignored_settings=c_optional_text(ignored_settings),
        )
        self._hold(Handle("generator", library.scull_generator_load, c_path(path), options))
        self._lock = threading.Lock()

    def generate(self, prompt: Prompt, options: GenerationOptions | None = None) -> Answer:
        return self.generate_all([prompt], options)[0]

    def generate_all(
        self, prompts: Iterable[Prompt], options: GenerationOptions | None = None
    ) -> list[Answer]:
        """Answers the prompts together, which is faster than in turn."""
        if isinstance(prompts, str):
            raise TypeError("expected a list of prompts, not one")
        answers: list[Answer] = []
        for _ in self._run(list(prompts), options, answers):
            pass
        return answers

    def stream(
        self, prompt: Prompt, options: GenerationOptions | None = None
    ) -> abc.Generator[str, None, None]:
        """Gives the answer's text as it comes. Closing or dropping the iterator ends the answer."""
        return self._run([prompt], options, [])

    def _run(
        self, prompts: list[Prompt], options: GenerationOptions | None, answers: list[Answer]
    ) -> abc.Generator[str, None, None]:
        """Yields every piece of text, and at the end fills in `answers`."""
        handle = self._open_handle()
        # It gets the pieces, and then None or the reason for failing.
        events: queue.SimpleQueue[str | Exception | None] = queue.SimpleQueue()
        is_abandoned = threading.Event()

        def on_text(piece: int, size: int, context: int | None) -> int:
            events.put(ctypes.string_at(piece, size).decode(errors="replace"))
            return is_abandoned.is_set()

        requests = [_request(prompt, options or GenerationOptions()) for prompt in prompts]
        for request in requests:
            request.on_text = OnText(on_text)

        def work() -> None:
            try:
                array = (CRequest * len(requests))(*requests)
                with self._lock:
                    made = Handle("answers", library.scull_generator_run, handle, array, len(array))
                for index in range(len(array)):
                    answers.append(_answer(library.scull_answers_at(made, index).contents))
                events.put(None)
            except Exception as error:
                events.put(error)

        threading.Thread(target=work, name="scull-generator").start()
        try:
            while isinstance(event := events.get(), str):
                yield event
            if event is not None:
                raise event
        finally:
            is_abandoned.set()
