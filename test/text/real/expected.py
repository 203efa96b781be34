"""What transformers makes of some conversations and texts: expected.py FOLDER < cases.json"""
import json
import sys
from datetime import datetime, timezone

from transformers import PreTrainedTokenizerFast

# AutoTokenizer would rebuild some pipelines from its own classes, and tokenizer.json is what a model is pinned to.
tokenizer = PreTrainedTokenizerFast.from_pretrained(sys.argv[1])
cases = json.load(sys.stdin)
now = datetime.fromtimestamp(cases["timeMs"] / 1000, timezone.utc)


def chat(messages: list, arguments: dict) -> list[int] | None:
    try:
        text = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, strftime_now=now.strftime, **arguments
        )
    except Exception:
        return None
    return tokenizer.encode(text, add_special_tokens=False)


chats = [chat(*case) for case in cases["chats"]]
json.dump({"chats": chats, "texts": [tokenizer.encode(text) for text in cases["texts"]]}, sys.stdout)
