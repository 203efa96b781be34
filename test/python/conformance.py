"""Holds the second verifier against the conformance vectors and the frozen evidence. Run it from the project's root."""

import base64
import json
import unittest
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from verifier import sampler, tensors
from verifier.audit import Audit
from verifier.digests import position_digest
from verifier.model import Models
from verifier.sequence import Sequence
from verifier.trust import Trust

MODELS = Models(Path("receipts/models"))


def cases(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(f"vectors/{name}.jsonl").read_text("utf8").splitlines()]


def audit(paths: list[Path], entries: list[str]) -> list[dict[str, Any]]:
    trust = Trust()
    for entry in entries:
        trust.add(entry)
    running = Audit(trust, MODELS, [], None)
    for path in paths:
        with path.open("rb") as stream:
            running.read(str(path), stream)
    keys = ("outcome", "code", "blame", "position")
    return [{key: getattr(result.outcome, key) for key in keys} for result in running.finish()]


class Conformance(unittest.TestCase):
    def test_operations(self) -> None:
        for case in cases("operations"):
            loaded = {
                each["tensor"]["name"]: tensors.load(each["tensor"], base64.b64decode(each["bytes"]))
                for each in case["tensors"]
            }
            sequence = Sequence(SimpleNamespace(tensors=loaded, manifest=SimpleNamespace(plan=case["plan"])))
            outputs = [sequence.feed(token) for token in case["tokens"]]
            with self.subTest(case["name"]):
                self.assertEqual(outputs[-1]._asdict(), case["output"])

    def test_sampler(self) -> None:
        for case in cases("sampler"):
            logits, seed = case["logits"], int(case["seed"]).to_bytes(8, "little")
            token = sampler.pick(logits, case["settings"], seed, case["choice"], case["prompt"], case["output"])
            with self.subTest(case["name"]):
                self.assertEqual(token, case["token"])
                self.assertEqual(sampler.log_probability(logits, token), case["logProbability"])
                self.assertEqual(position_digest(logits).hex(), case["digest"])

    def test_evidence(self) -> None:
        for case in cases("evidence"):
            with self.subTest(case["name"]):
                results = audit([Path("vectors/evidence", f"{case['name']}.tly")], case["trust"])
                self.assertTrue(results)
                failures = {json.dumps(result) for result in results if result["outcome"] != "verified"}
                self.assertEqual(failures, set(map(json.dumps, case["failures"])))

    def test_frozen(self) -> None:
        keys = [entry for path in Path("keys").glob("*.pub") for entry in path.read_text("ascii").split()]
        receipts = sorted(Path("receipts/tiny").glob("*/*.receipt"))
        proofs = [Path("proofs", name) for name in ("fault.proof", "ledger.export", "receipts.verdict")]
        results = audit(receipts + proofs, keys)
        self.assertGreater(len(results), len(receipts) + len(proofs))
        self.assertEqual({result["outcome"] for result in results}, {"verified"})


if __name__ == "__main__":
    unittest.main()
