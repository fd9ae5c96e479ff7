import type { Status } from './types';

interface INamed {
  name: string;
  revision: string;
  owner?: string | null;
  by_admin?: boolean | null;
}

/** Whether saving under `name` would land on this one. Beside a colleague's, one can have one's own. */
export function takes(entry: INamed, name: string, status: Status | null): boolean {
  const isColleagues = entry.owner && entry.owner !== status?.user && !entry.by_admin;
  return entry.name === name && entry.revision !== '' && !isColleagues;
}

/** The NAME of OWNER/NAME. */
export const bareName = (name: string): string => name.slice(name.indexOf('/') + 1);
