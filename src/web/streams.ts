/** Not every browser can iterate a stream. */
export async function* chunksOf<Chunk>(stream?: ReadableStream<Chunk> | null): AsyncGenerator<Chunk> {
  const reader = stream?.getReader();
  for (let next = await reader?.read(); next?.value; next = await reader?.read()) yield next.value;
}
