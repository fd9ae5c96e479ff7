import { PageConfig } from '@jupyterlab/coreutils';

import { Draft, EMPTY_DRAFT } from './draft';
import { FIELDS } from './fields';

const whileOpen = new Map<string, Draft>();

const keyOf = (file: string): string => `jupyter-deque:draft:${PageConfig.getBaseUrl()}:${file}`;

/** What may be a secret, such as a variable, a webhook or a login in a URL, lasts only while the page is open. */
export function remember(draft: Draft): void {
  whileOpen.set(draft.file, draft);
  const lasting = { ...draft, 'source.git': draft['source.git'].replace(/^(https?:\/\/)[^/]*@/, '$1') };
  for (const { path, initial } of FIELDS.filter(field => !field.remembered)) {
    lasting[path] = initial;
  }
  try {
    localStorage.setItem(keyOf(draft.file), JSON.stringify(lasting));
  } catch {
    // With no space to store it, the next page load starts from an empty form.
  }
}

/** What was last run from this file. */
export function recall(file: string): Draft | undefined {
  try {
    const stored = JSON.parse(localStorage.getItem(keyOf(file)) ?? 'null') as Draft | null;
    return whileOpen.get(file) ?? (stored ? { ...EMPTY_DRAFT, ...stored } : undefined);
  } catch {
    return undefined;
  }
}
