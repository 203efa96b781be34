// A request in OpenAI's shape, as a program writes it. CONTRACTS.md section 9 has the ranges.

export interface Message {
  role: "system" | "developer" | "user" | "assistant";
  content: string | { type: "text"; text: string }[];
  name?: string;
}

interface Settings {
  max_tokens?: number;
  max_completion_tokens?: number;
  temperature?: number;
  top_k?: number;
  top_p?: number;
  min_p?: number;
  repetition_penalty?: number;
  frequency_penalty?: number;
  presence_penalty?: number;
  /** By default it is random, and the receipt records it. */
  seed?: number | bigint;
  stop?: string | string[];
  ignore_eos?: boolean;
  logit_bias?: Record<number, number>;
  /** Text of your own, which ties the receipt to this call. */
  nonce?: string;
}

interface ChatRequest extends Settings {
  messages: Message[];
  chat_template_kwargs?: Record<string, unknown>;
  /** The id of the receipt that these messages go on from. */
  parent?: string;
  logprobs?: boolean;
  top_logprobs?: number;
}

interface TextRequest extends Settings {
  /** Text with no chat template, or token ids. */
  prompt: string | number[];
  logprobs?: number;
}

export type Request = ChatRequest | TextRequest;
