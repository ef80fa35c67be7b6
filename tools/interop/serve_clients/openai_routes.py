"""Drives chat, completions and embeddings with the openai package."""

import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openai
from runners import Result, difference
from serve.material import MINILM, SMOLLM
from serve.servers import scull_serving

from .outcomes import FLOAT32, ROUNDING, embedded, generated, refused, same
from .trained import tuned_chat

SUBJECT = "serve openai"
CHAT, TOKENS = f"hf:{SMOLLM}", 16
SHORT, GREEDY = f"--max-tokens={TOKENS}", "--temperature=0"
QUESTIONS = [
    "Name three rivers.",
    "Say hello in Japanese: こんにちは",
    "What is 2 + 2?",
    "Why row?",
]
TEXTS = ["The rowers pulled ahead.", "Größere Boote, 東京 and 12 oars!", "No.", "and so on " * 150]


def chat(client: Any, text: str, model: str = "chat", **settings: object) -> Any:
    messages = [{"role": "user", "content": text}]
    settings = {"max_tokens": TOKENS, "temperature": 0, **settings}
    return client.chat.completions.create(model=model, messages=messages, **settings)


def summary(text: str, reason: str, usage: Any) -> tuple[object, ...]:
    return text, reason, usage.prompt_tokens, usage.completion_tokens


def summary_of_chat(answer: Any) -> tuple[object, ...]:
    return summary(answer.choices[0].message.content, answer.choices[0].finish_reason, answer.usage)


def summary_of_command(answer: Any) -> tuple[object, ...]:
    reason = "length" if answer["stop_reason"] == "max_tokens" else "stop"
    return answer["text"], reason, answer["prompt_tokens"], len(answer["token_ids"])


def check_chat(client: Any) -> Iterator[Result]:
    expected = [summary_of_command(generated(CHAT, text, SHORT, GREEDY)) for text in QUESTIONS]
    yield same(SUBJECT, "chat", summary_of_chat(chat(client, QUESTIONS[0])), expected[0])
    with ThreadPoolExecutor(8) as pool:
        answers = list(map(summary_of_chat, pool.map(partial(chat, client), 2 * QUESTIONS)))
    yield same(SUBJECT, "concurrent chats", answers, 2 * expected)

    *chunks, last = chat(client, QUESTIONS[1], stream=True, stream_options={"include_usage": True})
    text = "".join(chunk.choices[0].delta.content for chunk in chunks)
    streamed = summary(text, chunks[-1].choices[0].finish_reason, last.usage)
    yield same(SUBJECT, "a streamed chat", streamed, expected[1])
    messages = [{"role": "user", "content": [{"type": "text", "text": QUESTIONS[2]}]}]
    settings = {"max_completion_tokens": TOKENS, "temperature": 0}
    with client.chat.completions.stream(model="chat", messages=messages, **settings) as stream:
        text = "".join(event.delta for event in stream if event.type == "content.delta")
    yield same(SUBJECT, "the helper for streams", text, expected[2][0])

    stop = str(expected[0][0])[20:32]  # This spans several tokens.
    stopped = generated(CHAT, QUESTIONS[0], SHORT, GREEDY, f"--stop={stop}")
    choice = chat(client, QUESTIONS[0], stop=[stop]).choices[0]
    chunks = chat(client, QUESTIONS[0], stop=stop, stream=True)
    texts = [choice.message.content, "".join(chunk.choices[0].delta.content for chunk in chunks)]
    yield same(SUBJECT, "stop", (texts, choice.finish_reason), (2 * [stopped["text"]], "stop"))

    flags = (SHORT, "--temperature=0.9", "--top-p=0.95")
    drawn = [generated(CHAT, QUESTIONS[3], *flags, f"--seed={seed}")["text"] for seed in (7, 8)]
    draw = partial(chat, client, QUESTIONS[3], temperature=0.9, top_p=0.95, seed=7, n=2)
    yield same(SUBJECT, "seed and n", [one.message.content for one in draw().choices], drawn)
    texts = ["", ""]
    for chunk in draw(stream=True):
        texts[chunk.choices[0].index] += chunk.choices[0].delta.content
    yield same(SUBJECT, "seed and n, streamed", texts, drawn)


def check_completions(client: Any) -> Iterator[Result]:
    prompts = ["The longest river is", "def add(a, b):"]
    expected = [generated(CHAT, prompt, "--raw", SHORT, GREEDY)["text"] for prompt in prompts]
    complete = partial(client.completions.create, model="chat", max_tokens=TOKENS, temperature=0)
    yield same(SUBJECT, "completions", [c.text for c in complete(prompt=prompts).choices], expected)
    pieces = [chunk.choices[0].text for chunk in complete(prompt=prompts[0], stream=True)]
    yield same(SUBJECT, "a streamed completion", "".join(pieces), expected[0])


def check_embeddings(client: Any, folder: Path) -> Iterator[Result]:
    def embed(texts: object, **settings: object) -> Any:
        answer = client.embeddings.create(model="minilm", input=texts, **settings)
        return np.array([one.embedding for one in answer.data], np.float32)

    expected = embedded(f"hf:{MINILM}", TEXTS, folder)
    # The package asks for base64 unless it is told otherwise.
    yield Result(SUBJECT, "embeddings in base64", difference(embed(TEXTS), expected), ROUNDING)
    error = difference(embed(TEXTS, encoding_format="float"), embed(TEXTS))
    yield Result(SUBJECT, "the same as numbers", error, 0)
    with ThreadPoolExecutor(8) as pool:
        vectors = np.concatenate(list(pool.map(embed, 4 * TEXTS)))
    error = difference(vectors, np.tile(expected, (4, 1)))
    yield Result(SUBJECT, "concurrent embeddings", error, ROUNDING)


def check_errors(client: Any) -> Iterator[Result]:
    stranger = client.with_options(api_key="not the key of this server")
    yield refused(SUBJECT, "a wrong key", stranger.models.list, openai.AuthenticationError, "key")
    ask, bad = partial(chat, client, "Hello"), openai.BadRequestError
    tools = [{"type": "function", "function": {"name": "add"}}]
    yield refused(SUBJECT, "an unknown model", partial(ask, "gpt"), openai.NotFoundError, "gpt")
    yield refused(SUBJECT, "the wrong kind of model", partial(ask, "minilm"), bad, "write text")
    yield refused(SUBJECT, "tools", partial(ask, tools=tools), bad, "tools")
    yield refused(SUBJECT, "a bad setting", partial(ask, temperature=-1), bad, "temperature")
    too_long = partial(chat, client, "row " * 300, "tuned", stream=True)
    yield refused(SUBJECT, "a stream's prompt is too long", too_long, bad, "256")


def check_adapter(client: Any, run: Path, base: Path) -> Iterator[Result]:
    expected = summary_of_command(generated(run, "red cat", SHORT, GREEDY))
    answer = summary_of_chat(chat(client, "red cat", "tuned"))
    yield same(SUBJECT, "a chat trained with LoRA", answer, expected)
    untrained = generated(base, "red cat", SHORT, GREEDY)["text"]
    yield same(SUBJECT, "it differs from its base", answer[0] != untrained, True)


def check_openai(folder: Path) -> Iterator[Result]:
    key, run = secrets.token_hex(24), tuned_chat(folder)
    (folder / "key.txt").write_text(key + "\n")
    models = f"chat={CHAT}", f"minilm=hf:{MINILM}", f"tuned={run}"
    flags = FLOAT32, f"--api-key-file={folder}/key.txt", "--warm-seconds=1"
    with (
        scull_serving(*models, *flags) as server,
        openai.OpenAI(base_url=f"http://{server.address}/v1", api_key=key, max_retries=0) as client,
    ):
        names = [model.id for model in client.models.list()], client.models.retrieve("chat").id
        yield same(SUBJECT, "models", names, (["chat", "minilm", "tuned"], "chat"))
        yield from check_errors(client)
        yield from check_chat(client)
        yield from check_completions(client)
        yield from check_embeddings(client, folder)
        yield from check_adapter(client, run, folder / "base")
