"""Shows that the check of the guides notices drift, and tolerates what another machine changes."""

import tempfile
import unittest
from pathlib import Path

from check_guides import follow
from shown_output import Tolerance, find_difference


def agrees(shown: str, real: str, tolerance: Tolerance | None = None) -> bool:
    return find_difference(shown, real, tolerance or Tolerance()) is None


def problems_of(markdown: str) -> str:
    return "\n".join(follow(markdown, Path("/nonexistent")))


class ShownOutputTest(unittest.TestCase):
    def test_last_digits_spacing_and_timings_may_differ(self) -> None:
        self.assertTrue(agrees("accuracy 0.816", "accuracy    0.81"))
        self.assertTrue(agrees("yes,1,3.7e-10", "yes,0.99999,0.0001"))
        self.assertTrue(agrees("94 examples/s  0:05 left", "7 examples/s  1:02:00 left"))

    def test_words_columns_and_scores_may_not(self) -> None:
        self.assertFalse(agrees("wrote model", "saved model"))
        self.assertFalse(agrees("id,prediction", "id,prediction,extra"))
        self.assertFalse(agrees("accuracy 0.816", "accuracy 0.7"))
        self.assertFalse(agrees("loss 0.4", "loss nan"))
        self.assertFalse(agrees("2000 rows", "2001 rows"))

    def test_a_tolerance_covers_only_what_it_names(self) -> None:
        tolerance = Tolerance(counts=1, varying=frozenset({"448"}))
        self.assertTrue(agrees("step 448: 7 right", "step 32: 8 right", tolerance))
        self.assertFalse(agrees("step 448: 7 right", "step 32: 9 right", tolerance))
        self.assertFalse(agrees("float32", "float33", tolerance))

    def test_only_an_ellipsis_skips_output(self) -> None:
        self.assertTrue(agrees("a\n...\nc\nd", "a\nc\nb\nc\nd"))
        self.assertTrue(agrees("report .../out", "report /tmp/7/out"))
        self.assertFalse(agrees("a\nc", "a\nb\nc"))
        self.assertFalse(agrees("a", "a\nb"))
        self.assertFalse(agrees("...\nb\n...\na", "a\nb"))


class FollowTest(unittest.TestCase):
    def test_files_and_variables_reach_later_blocks(self) -> None:
        guide = (
            "<!-- file: a.txt -->\n```csv\nhello\n```\n```sh\nname=a.txt\n```\n"
            "```sh\ncat $name\n```\n\n```text\nhello\n```\n"
        )
        self.assertEqual(problems_of(guide), "")
        self.assertIn("not printed", problems_of(guide.replace("csv\nhello", "csv\nbye")))

    def test_any_command_of_a_block_can_fail_it(self) -> None:
        guide = "```sh\nfalse\ntrue\n```\n"
        self.assertIn("status 1", problems_of(guide))
        self.assertEqual(problems_of("<!-- exit status: 1 -->\n" + guide), "")
        self.assertIn("status 0", problems_of("<!-- exit status: 1 -->\n```sh\ntrue\n```\n"))
        self.assertIn("ended the shell", problems_of("```sh\nexit 0\n```\n"))

    def test_an_excerpt_must_be_in_its_file(self) -> None:
        guide = "```sh\necho one > a.c\n```\n<!-- excerpt: a.c -->\n```c\ntwo\n```\n"
        self.assertIn("excerpt", problems_of(guide))
        self.assertEqual(problems_of(guide.replace("two", "one")), "")

    def test_nothing_goes_unchecked_by_accident(self) -> None:
        self.assertIn("not a file", problems_of("```cpp\nint x;\n```\n"))
        self.assertIn("not a file", problems_of("```sh\ntrue\n```\nProse.\n```text\nx\n```\n"))
        self.assertIn("'vareis'", problems_of("<!-- vareis: 1 -->\n```sh\ntrue\n```\n"))
        self.assertIn("indented", problems_of("- item\n  ```sh\n  true\n  ```\n"))

    def test_a_failed_guide_leaves_no_job_running(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            # The job keeps the lock until it ends, long after the second flock would give up.
            guide = f"```sh\nexec 9> {folder}/lock\nflock 9\nsleep 600 &\nfalse\n```\n"
            self.assertIn("status 1", problems_of(guide))
            self.assertEqual(problems_of(f"```sh\nflock -w 60 {folder}/lock true\n```\n"), "")


if __name__ == "__main__":
    unittest.main()
