"""A Generator gives the tokens that transformers gave for a tiny model."""

import json
import unittest
from dataclasses import replace

from models import CHECKOUT

import scull

EXPECTED = json.loads((CHECKOUT / "tests/estimator/generation/greedy.json").read_bytes())
TEXT = "Größe?"
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TEXT}]
GREEDY = scull.GenerationOptions(max_tokens=18, temperature=0)


class GeneratorTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = CHECKOUT / "tests/io/formats/huggingface/decoders/fixtures/llama"
        self.generator = scull.Generator(folder, precision="float32")

    def test_answers_a_text_and_a_chat_together(self) -> None:
        answers = self.generator.generate_all([TEXT, CHAT], GREEDY)
        for answer, expected in zip(answers, (EXPECTED["raw"], EXPECTED["chat"]), strict=True):
            self.assertEqual((answer.token_ids, answer.text), (expected["ids"], expected["text"]))
            self.assertEqual(answer.prompt_tokens, len(expected["prompt"]))
            self.assertEqual(answer.stop_reason, "max_tokens")

    def test_an_unfinished_stream_holds_up_nothing(self) -> None:
        unfinished = self.generator.stream(TEXT, GREEDY)
        first = next(unfinished)
        self.assertEqual("".join(self.generator.stream(CHAT, GREEDY)), EXPECTED["chat"]["text"])
        self.generator.close()
        self.assertEqual(first + "".join(unfinished), EXPECTED["raw"]["text"])

    def test_options_reach_the_library(self) -> None:
        ids = EXPECTED["raw"]["ids"]
        stopped = self.generator.generate(TEXT, replace(GREEDY, stop_ids=[ids[2]]))
        self.assertEqual((stopped.token_ids, stopped.stop_reason), (ids[:3], "stop_token"))
        stopped = self.generator.generate(CHAT, replace(GREEDY, stop_texts="#A"))
        self.assertEqual(stopped.text, EXPECTED["chat"]["text"].partition("#A")[0])

        def sampled(options: scull.GenerationOptions) -> list[int]:
            return self.generator.generate(TEXT, options).token_ids

        hot = replace(GREEDY, temperature=3)
        self.assertEqual(sampled(hot), sampled(hot))
        self.assertNotEqual(sampled(hot), sampled(replace(hot, seed=1)))
        self.assertEqual(sampled(replace(hot, top_k=1)), ids)
        self.assertEqual(sampled(replace(hot, top_p=1e-6)), ids)

    def test_a_bad_request_raises_on_the_callers_thread(self) -> None:
        with self.assertRaisesRegex(scull.InvalidError, "temperature"):
            self.generator.generate(TEXT, replace(GREEDY, temperature=-1))
        with self.assertRaisesRegex(scull.InvalidError, "'role' and a 'content'"):
            self.generator.generate([{"text": TEXT}])
