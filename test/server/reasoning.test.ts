import { expect, onTestFinished, test } from "vitest";
import { SigningModel } from "../../src/library/model.ts";
import { checkpointFolder } from "../model/support.ts";
import { user } from "../support/tiny.ts";
import { saved, servers } from "./support.ts";

const { serve, check, home } = await servers();

/** As Qwen 3's drops all before `</think>` from earlier replies. The tiny model can only be made to write "!". */
const TEMPLATE = `{% for m in messages %}<|start|>{{ m.role }}
{{ m.content.split('!')[-1] if m.role == 'assistant' else m.content }}<|end|>
{% endfor %}<|start|>assistant
`;

test("a chat is linked by its messages, though the template drops reasoning from the history", async () => {
  const model = await SigningModel.open(checkpointFolder({ "chat_template.jinja": TEMPLATE }), { home, threads: 1 });
  onTestFinished(() => model.close());
  const { client } = await serve({}, model);
  const [mark] = model.loaded.text.encodePlain("!");
  const ask = (messages, more = {}) =>
    client.chat.completions.create({ model: "tiny", messages, max_tokens: 3, ...more });
  const first = await ask([user("Think")], { logit_bias: { [mark]: 100 } });
  const [{ message, receipt_id: parent }] = first.choices;
  expect(message.content).toBe("!!!");

  const next = (reply, seed) => ask([user("Think"), reply, user("Go on")], { parent, seed, temperature: 1 });
  const [second, regenerated] = [await next(message, 1), await next(message, 2)];
  const stripped = { role: "assistant", content: "" };
  const unlinked = await ask([user("Think"), stripped, user("Go on")]);
  expect(second.usage.prompt_tokens).toBe(unlinked.usage.prompt_tokens);
  expect(await check([regenerated, second, first].map(saved))).toMatchObject([
    { outcome: "verified", chain: "linked" },
    { outcome: "verified", chain: "linked" },
    { outcome: "verified", text: "!!!" },
  ]);
  // The same tokens, but not the reply that was certified.
  await expect(next(stripped, 1)).rejects.toMatchObject({
    status: 400,
    message: expect.stringMatching(/message 1 of its history/),
  });
});
