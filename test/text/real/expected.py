"""What transformers makes of some conversations and texts: expected.py FOLDER < cases.json"""
import json
import sys
from datetime import datetime, timezone
from types import SimpleNamespace

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

# AutoTokenizer would rebuild some pipelines from its own classes, and tokenizer.json is what a model is pinned to.
tokenizer = PreTrainedTokenizerFast.from_pretrained(sys.argv[1])
cases = json.load(sys.stdin)
now = datetime.fromtimestamp(cases["timeMs"] / 1000, timezone.utc)
chat_template_utils.datetime = SimpleNamespace(now=lambda: now)


def chat(messages: list, arguments: dict) -> list[int] | None:
    if not tokenizer.chat_template:
        return None
    try:
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False, **arguments)
    except TemplateError:
        return None
    return tokenizer.encode(text, add_special_tokens=False)


chats = [chat(*case) for case in cases["chats"]]
json.dump({"chats": chats, "texts": [tokenizer.encode(text) for text in cases["texts"]]}, sys.stdout)
