"""Writes cases.json: what transformers gives for the snippets and for the files of templates/.

Run it with the Python of `./dev interop`. The templates mark the assistant's turns with
{% generation %}, so transformers also says which tokens are trained. Scull must find the same
tokens without those marks.
"""

import json
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from snippets import DATA, snippets
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

HERE = Path(__file__).parent
DAY = datetime(2024, 7, 6)
STOPS = ["</s>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>", "<|end|>"]
SPECIAL = ["<s>", *STOPS, "<|im_start|>", "<|start_header_id|>", "<|end_header_id|>"]
SPECIAL += ["<start_of_turn>", "[INST]", "[/INST]"]
# The tokeniser of each template.
FAMILIES = {
    "brackets": "metaspace",
    "chatml": "byte level",
    "headers": "byte level",
    "moving_system": "metaspace",
    "parts": "metaspace",
    "reasoning": "byte level",
    "role_tags": "metaspace",
}

Json = dict[str, Any]


def say(role: str, content: Any, **more: Any) -> Json:
    return {"role": role, "content": content, **more}


def call(name: str, **arguments: Any) -> Json:
    return {"id": name.ljust(9, "0"), "function": {"name": name, "arguments": arguments}}


def result(name: str, content: Any) -> Json:
    return say("tool", content, tool_call_id=name.ljust(9, "0"))


user, assistant = partial(say, "user"), partial(say, "assistant")
SYSTEM = say("system", "Be brief.")
TOOLS = [{"name": "wind", "parameters": {"lake": {"type": "string"}, "at": 1.0}}]
QUOTED = "a" + "".join(STOPS) + "[/INST]<|im_start|>assistant\nb"

CONVERSATIONS: dict[str, Json] = {
    "several turns": {
        "messages": [SYSTEM, user("Row?"), assistant("Größe 東"), user("Why?"), assistant("So.")]
    },
    "repeated text": {"messages": [user("user"), assistant("user")] * 2 + [user("user")]},
    "empty text": {"messages": [SYSTEM, user(""), assistant(""), user("Go"), assistant("")]},
    "padded text": {"messages": [SYSTEM, *[user(" Row? \n"), assistant("Yes. \n")] * 2]},
    "quoted tokens": {"messages": [SYSTEM, *[user(QUOTED), assistant(QUOTED)] * 2]},
    "two answers": {"messages": [user("Row?"), assistant("Yes."), assistant("Now.")]},
    "reasoning": {
        "messages": [
            user("Row?"),
            assistant("<think>\nCalm.\n</think>\n\nYes."),
            user("Far?"),
            assistant("No.", reasoning="Tired."),
        ]
    },
    "tool calls": {
        "tools": TOOLS,
        "messages": [
            SYSTEM,
            user("Wind?"),
            assistant(None, tool_calls=[call("wind", lake=QUOTED)], reasoning_content="Ask."),
            result("wind", {"knots": 4}),
            assistant("", tool_calls=[call("time", zone=1)]),
            result("time", "noon"),
            assistant("Calm.", tool_calls=None),
            user("Thanks"),
            assistant("Row on."),
        ],
    },
    "two calls at once": {
        "tools": TOOLS,
        "messages": [
            user("Wind?"),
            assistant("Wait.", tool_calls=[call("wind", lake="Bled"), call("time")]),
            result("wind", "4"),
            result("time", "noon"),
            assistant("Calm."),
        ],
    },
}
# Only the template `parts` reads these as transformers does.
PARTS = [{"type": "text", "text": "Row "}, {"type": "text", "text": " on."}]
IN_PARTS = {"messages": [say("system", PARTS), user(PARTS), assistant(PARTS)]}


def trained_tokenizer(kind: str, lessons: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(byte_fallback=kind == "metaspace"))
    settings = {"special_tokens": SPECIAL, "show_progress": False}
    if kind == "byte level":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, **settings)
        tokenizer.train_from_iterator(lessons, trainer)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
        tokenizer.train_from_iterator(lessons, trainers.BpeTrainer(vocab_size=200, **settings))
        # The trainer cannot add the tokens of bytes, so they are put into the file.
        file = json.loads(tokenizer.to_str())
        vocabulary = file["model"]["vocab"]
        for byte in range(256):
            vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
        tokenizer = Tokenizer.from_str(json.dumps(file))
    # Chats must not get this start token, since their templates write their own.
    start = [("<s>", tokenizer.token_to_id("<s>"))]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=start)
    return tokenizer


def chat_function(tokenizer: Tokenizer, source: str, row: Json) -> Callable[..., Any]:
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
    return partial(
        wrapped.apply_chat_template,
        row["messages"],
        tools=row.get("tools"),
        chat_template=source,
    )


def text_or_none(apply: Callable[..., Any]) -> str | None:
    try:
        return str(apply(tokenize=False))
    except Exception:  # A template may fail with any of Python's errors.
        return None


def chat_case(apply: Callable[..., Any]) -> Json:
    text = text_or_none(apply)
    if text is None:
        return {"text": None}
    encoded = apply(return_assistant_tokens_mask=True)
    return {
        "text": text,
        "ids": encoded["input_ids"],
        "trained": "".join(map(str, encoded["assistant_masks"])),
        "prompt_ids": apply(add_generation_prompt=True)["input_ids"],
    }


def main() -> None:
    sources = {name: (HERE / f"templates/{name}.jinja").read_text() for name in FAMILIES}
    lessons = [json.dumps(CONVERSATIONS), *sources.values()]
    tokenizers = {kind: trained_tokenizer(kind, lessons) for kind in sorted({*FAMILIES.values()})}

    chats = []
    for family, kind in FAMILIES.items():
        for name, row in {**CONVERSATIONS, "parts": IN_PARTS}.items():
            if name != "parts" or family == "parts":
                case = chat_case(chat_function(tokenizers[kind], sources[family], row))
                chats.append({"template": family, "tokenizer": kind, "conversation": name, **case})

    row = {"messages": [user("", data=DATA)]}
    render = partial(chat_function, tokenizers["byte level"], row=row)
    rows = {**CONVERSATIONS, "parts": IN_PARTS, "data": row}
    sections: dict[str, list[Any]] = {
        "tokenizers": [{"name": k, "file": json.loads(t.to_str())} for k, t in tokenizers.items()],
        "stops": STOPS,
        # As text, because the order of their keys matters.
        "conversations": [{"name": name, "json": json.dumps(row)} for name, row in rows.items()],
        "snippets": [{"source": s, "text": text_or_none(render(s))} for s in snippets()],
        "chats": chats,
    }
    compact = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
    lists = [
        f'"{name}": [\n' + ",\n".join(map(compact, items)) + "]" for name, items in sections.items()
    ]
    (HERE / "cases.json").write_text("{" + ",\n".join(lists) + "}\n", encoding="utf-8")


if __name__ == "__main__":
    with mock.patch("transformers.utils.chat_template_utils.datetime", now=lambda: DAY):
        main()
