"""Writes greedy.json: what transformers generates from each tiny decoder, with no sampling.

Run it with the Python of `./dev interop`, after make_decoders.py has changed the decoders.
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers as hf

HERE = Path(__file__).parent
DECODERS = HERE.parents[1] / "io" / "formats" / "huggingface" / "decoders" / "fixtures"
PROMPT_LENGTHS, NEW_TOKENS = (1, 6, 19), 18
TEXT = "Größe?"
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TEXT}]
LEAST_LEAD = 2e-4  # Of the likeliest logit over the next, so that rounding cannot decide.


def continued(model: Any, prompt: list[int]) -> dict[str, Any]:
    ids = torch.tensor([prompt])
    model.generation_config = hf.GenerationConfig()  # It then has no stop token.
    result = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=NEW_TOKENS,
        return_dict_in_generate=True,
        output_logits=True,
    )
    best = torch.cat(result.logits).topk(2).values
    assert (best[:, 0] - best[:, 1]).min() > LEAST_LEAD
    return {"prompt": prompt, "ids": result.sequences[0, len(prompt) :].tolist()}


def load(name: str) -> Any:
    return hf.AutoModelForCausalLM.from_pretrained(DECODERS / name, dtype=torch.float32)


def main() -> None:
    torch.manual_seed(1)
    cases: dict[str, Any] = {}
    for name in sorted(folder.name for folder in DECODERS.iterdir() if folder.is_dir()):
        prompts = [torch.randint(30, (length,)).tolist() for length in PROMPT_LENGTHS]
        cases[name] = [continued(load(name), prompt) for prompt in prompts]
    tokenizer = hf.AutoTokenizer.from_pretrained(DECODERS / "llama")
    chat = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True)
    for name, encoded in (("raw", tokenizer(TEXT)), ("chat", chat)):
        case = continued(load("llama"), encoded["input_ids"])
        cases[name] = case | {"text": tokenizer.decode(case["ids"], skip_special_tokens=True)}
    lines = (f" {json.dumps(name)}: {json.dumps(case)}" for name, case in cases.items())
    (HERE / "greedy.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
