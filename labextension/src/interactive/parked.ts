import type { Job, OutputFile } from '../types';

/** As `payload/saves.py` names it. */
const MANIFEST = 'variables.parked';

/** How a job ended doesn't tell: a crash may leave variables, and `exit()` leaves none. */
export function hasParked(job: Job, files: readonly OutputFile[]): boolean {
  const path = job.variables_folder ? `${job.variables_folder}/${MANIFEST}` : MANIFEST;
  return files.some(file => file.path === path);
}
