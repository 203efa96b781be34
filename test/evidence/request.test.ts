import { expect, test } from "vitest";
import { LIMITS } from "../../src/contract/limits.ts";
import { NEUTRAL_KNOBS } from "../../src/contract/sampling.ts";
import { parseRequest } from "../../src/evidence/request.ts";
import { NOTHING_DECLARED, resolveSettings } from "../../src/evidence/settings.ts";

const parse = (text: string) => parseRequest(new TextEncoder().encode(text));
const withFields = (fields: string) => parse(`{"prompt":"a",${fields}}`);
const many = (count: number, item: string) => `[${new Array(count).fill(item)}]`;

test.each([
  ['"seed":9007199254740993', { seed: 9007199254740993n }],
  ['"seed":-1', { seed: 2n ** 64n - 1n }],
  ['"seed":18446744073709551615', { seed: 2n ** 64n - 1n }],
  ['"temperature":0.1234565', { knobs: { temperature: 123457 } }],
  ['"temperature":100,"top_k":4.0', { knobs: { temperature: 100_000_000, topK: 4 } }],
  ['"max_tokens":5,"max_completion_tokens":6', { maxTokens: 6 }],
  [
    '"logit_bias":{"10":-100,"9":0.5}',
    {
      logitBias: [
        [9, 500_000],
        [10, -100_000_000],
      ],
    },
  ],
  ['"tools":null,"stop":null,"stream":true', { stop: [] }],
  [`"stop":${many(64, `"${"é".repeat(512)}"`)},"nonce":"${"n".repeat(256)}"`, { choices: 1 }],
])("accepted, case %#", (fields, expected) => {
  expect(withFields(fields)).toMatchObject(expected);
});

test.each([
  ['"seed":18446744073709551616', /seed must be a whole number/],
  ['"seed":-9223372036854775809', /seed must be a whole number/],
  ['"temperature":100.000001', /temperature must be a number from 0 to 100/],
  ['"temperature":"1"', /temperature must be a number/],
  ['"repetition_penalty":0', /repetition_penalty must be/],
  ['"max_tokens":0', /max_tokens must be a whole number from 1/],
  ['"logit_bias":{"01":1}', /a key of logit_bias/],
  ['"logit_bias":{"1":101}', /logit_bias.1 must be/],
  ['"stop":""', /stop must be text of 1 to 1024 bytes/],
  [`"stop":${many(65, '"a"')}`, /65 is past the limit of 64/],
  [`"stop":"${"é".repeat(512)}a"`, /1025 is past the limit of 1024/],
  [`"nonce":"${"n".repeat(257)}"`, /257 is past the limit of 256/],
  ['"tools":[{}]', /"tools", which is not supported/],
  ['"messages":[]', /either messages or a prompt/],
  [`"parent":"${"0".repeat(64)}"`, /only a request with messages/],
])("refused, case %#", (fields, message) => {
  expect(() => withFields(fields)).toThrow(message);
});

test.each([
  ['{"messages":[]}', /messages is empty/],
  ['{"prompt":[]}', /prompt is empty/],
  ['{"prompt":[1,-1]}', /prompt\[1\] must be a whole number/],
  ['{"prompt":[1.5]}', /prompt\[0\] must be a whole number/],
  ['{"messages":[{"role":"admin","content":""}]}', /messages\[0\].role must be one of/],
  ['{"messages":[{"role":"user","content":[{"type":"image_url"}]}]}', /content\[0\].type must be "text"/],
  [`{"messages":${many(LIMITS.messages + 1, "{}")}}`, /65537 is past the limit/],
  [`{"prompt":"${"a".repeat(LIMITS.requestBytes - 12)}"}`, /33554433 is past the limit/],
])("a bad prompt, case %#", (text, message) => {
  expect(() => parse(text)).toThrow(message);
});

test("text parts are joined, and an empty message is allowed", () => {
  const parts = '[{"type":"text","text":"a"},{"type":"text","text":"b"}]';
  const { prompt } = parse(`{"messages":[{"role":"user","content":${parts}},{"role":"assistant","content":""}]}`);
  expect(prompt).toMatchObject({ messages: [{ content: "ab" }, { content: "" }] });
});

test("the request overrides the operator, who overrides the model", () => {
  const manifest = { context: 100, defaults: { ...NEUTRAL_KNOBS, temperature: 1, topK: 1, topP: 1 } };
  const declared = { ...NOTHING_DECLARED, temperature: 2, topK: 2, context: 200, maxTokens: 9 };
  const settings = resolveSettings(withFields('"temperature":0'), declared, manifest);
  expect(settings).toMatchObject({ temperature: 0, topK: 2, topP: 1, context: 100, maxTokens: 9 });
});
