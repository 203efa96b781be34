export function isRepository(name: string): boolean {
  return /^\w[\w.-]{0,95}\/\w[\w.-]{0,95}$/.test(name) && !name.includes("..");
}

export function isCommit(revision: string): boolean {
  return /^[0-9a-f]{40}$/.test(revision);
}

/** Undefined unless the text is owner/name[@revision]. */
export function parseHubName(text: string): { repository: string; revision: string } | undefined {
  const [, repository = "", revision = "main"] = /^([^@]+)(?:@(\w[!-~]{0,255}))?$/.exec(text) ?? [];
  if (!isRepository(repository)) return undefined;
  return { repository, revision: isCommit(revision.toLowerCase()) ? revision.toLowerCase() : revision };
}
