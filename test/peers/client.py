"""Calls a server with OpenAI's own client, and saves what an application would hold."""

import base64
import json
import pathlib
import sys

import openai

client = openai.OpenAI(base_url=sys.argv[1], api_key="none", max_retries=0)
folder = pathlib.Path(sys.argv[2])
name = client.models.list().data[0].id
ask = {"model": name, "messages": [{"role": "user", "content": "Héllo"}], "max_tokens": 40, "temperature": 1, "seed": 3}

whole = client.chat.completions.create(**ask, n=2, logprobs=True, top_logprobs=3)
(folder / "whole.json").write_text(whole.model_dump_json(indent=2), encoding="utf-8")
(folder / "dumped.json").write_text(json.dumps(whole.to_dict()), encoding="utf-8")
text = client.completions.create(model=name, prompt="Once", logprobs=2)
(folder / "text.json").write_text(text.model_dump_json(), encoding="utf-8")

chunks = list(client.chat.completions.create(**ask, stream=True))
assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
(folder / "streamed.txt").write_text(chunks[-1].receipt, encoding="utf-8")

ask["messages"] += [whole.choices[0].message, {"role": "user", "content": "More"}]
with client.chat.completions.stream(**ask, extra_body={"parent": whole.choices[0].receipt_id}) as stream:
    second = stream.until_done().current_completion_snapshot.model_dump()
receipt = client.get(f"/receipts/{second['id']}", cast_to=bytes)
second["receipt"] = base64.b64encode(receipt).decode()
(folder / "second.json").write_text(json.dumps(second), encoding="utf-8")

try:
    client.chat.completions.create(**ask, response_format={"type": "json_object"})
except openai.BadRequestError as error:
    print(error.param)
