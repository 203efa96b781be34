"""The command line: a JSON line for each result, and on standard error the reason for each failure."""

import argparse
import json
import sys
from pathlib import Path

from . import checkpoint
from .audit import Audit, Result
from .excerpt import Held
from .model import Models
from .outcome import Malformed, require
from .trust import Trust


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m verifier", description="Checks evidence: exits 0 if verified, 1 if refuted, 3 if undecided."
    )
    many = {"action": "append", "default": [], "type": Path}
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="an evidence file, or a folder of them")
    parser.add_argument("--trust", **many, help="a file of keys and revocations, or a folder of them; repeatable")
    parser.add_argument("--models", type=Path, metavar="FOLDER", help="a folder of converted .tlm files")
    parser.add_argument("--model-id", type=bytes.fromhex, metavar="ID", help="demand the model with this id")
    parser.add_argument("--checkpoint", **many, metavar="FILE", help="demand that the ledger extends this checkpoint")
    parser.add_argument("--since", **many, metavar="FILE", help="likewise, for one that you have audited up to")
    return parser


def _files(paths: list[Path]) -> list[Path]:
    return [
        file for path in paths for file in (sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path])
    ]


def _audit(arguments: argparse.Namespace) -> list[Result]:
    require(arguments.models is None or arguments.models.is_dir(), f"{arguments.models} is not a folder")
    trust = Trust()
    for file in _files(arguments.trust):
        for entry in file.read_text("ascii", "replace").split():
            trust.add(entry)
    held = [Held(checkpoint.parse(file.read_bytes()), False) for file in arguments.checkpoint]
    held += [Held(checkpoint.parse(file.read_bytes()), True) for file in arguments.since]
    audit = Audit(trust, Models(arguments.models), held, arguments.model_id)
    for file in _files(arguments.paths):
        with file.open("rb") as stream:
            audit.read(str(file), stream)
    results = audit.finish()
    require(results, "there is nothing to verify")
    return results


def main() -> int:
    parser = _parser()
    try:
        results = _audit(parser.parse_args())
    except (OSError, Malformed) as error:
        parser.error(str(error))
    for result in results:
        fields = {key: getattr(result.outcome, key) for key in ("outcome", "code", "blame", "position")}
        print(json.dumps({"path": result.path, **fields}))
        if result.outcome.reason:
            print(f"{result.path}: {result.subject}: {result.outcome.reason}", file=sys.stderr)
    outcomes = {result.outcome.outcome for result in results}
    return 1 if "refuted" in outcomes else 3 if "undecided" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
